/** Every page. Those with an icon are in the menu, where `g` and then `key` leads to them. */

/**
 * @typedef {object} Entry
 * @property {string} path in which {id} is one step
 * @property {string} module in pages/
 * @property {string} title
 * @property {import("./lib/session.js").Scope} [scope] the least that may see it; by default read
 * @property {import("./lib/icons.js").IconName} [icon]
 * @property {string} [group] the heading in the menu that it starts
 * @property {string} [key]
 */

/** @type {Entry[]} */
export const PAGES = [
  { path: "/", module: "overview", title: "Overview", icon: "overview", key: "o" },

  { path: "/jobs", module: "jobs", title: "Jobs", icon: "jobs", key: "j", group: "Work" },
  { path: "/jobs/{id}", module: "job", title: "Job" },
  { path: "/pipelines", module: "pipelines", title: "Pipelines", icon: "pipelines", key: "p" },
  { path: "/pipelines/{id}", module: "pipeline", title: "Pipeline" },
  { path: "/schedules", module: "schedules", title: "Schedules", icon: "schedules", key: "c" },
  { path: "/schedules/{id}", module: "schedule", title: "Schedule" },
  { path: "/sandboxes", module: "sandboxes", title: "Sandboxes", icon: "sandboxes", key: "s" },
  { path: "/sandboxes/{id}", module: "sandbox", title: "Sandbox" },

  { path: "/queues", module: "queues", title: "Queues", icon: "queues", key: "q", group: "Fleet" },
  {
    path: "/workers",
    module: "workers",
    title: "Workers",
    icon: "workers",
    key: "w",
    scope: "operator",
  },

  {
    path: "/templates",
    module: "templates",
    title: "Templates",
    icon: "templates",
    key: "t",
    group: "Project",
  },
  { path: "/templates/{id}", module: "template", title: "Template" },
  { path: "/keys", module: "keys", title: "Keys", icon: "keys", key: "k", scope: "admin" },
  {
    path: "/secrets",
    module: "secrets",
    title: "Secrets",
    icon: "secrets",
    key: "e",
    scope: "admin",
  },
  { path: "/webhooks", module: "webhooks", title: "Webhooks", icon: "webhooks", key: "h" },
  { path: "/settings", module: "settings", title: "Settings", icon: "settings", key: "i" },
];
