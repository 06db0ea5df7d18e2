/** The list of schedules. */
import { hrefWith } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { NOTHING, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, code, empty, heading, time } from "../lib/parts.js";
import { pager, table } from "../lib/table.js";
import { actions, condition, outcome, scheduleHref } from "./schedule/parts.js";

/** @import { Schedule } from "./schedule/parts.js" */

const EXAMPLE = `mayfly schedule apply - <<'END'
name: nightly-report
cron: "0 3 * * *"
job: {command: date}
END`;

/** @type {import("../lib/table.js").Column<Schedule>[]} */
const COLUMNS = [
  { title: "Schedule", cell: ({ name }) => name, class: "grow" },
  { title: "State", cell: condition, class: "optional" },
  { title: "When", cell: ({ cron }) => cron, class: "mono optional" },
  { title: "Time zone", cell: ({ timezone }) => timezone, class: "muted optional" },
  { title: "Next run", cell: ({ next_at }) => time(next_at) },
  { title: "Last run", cell: ({ last }) => time(last?.last_scheduled_at), class: "muted optional" },
  { title: "Last result", cell: ({ last }) => (last ? outcome(last) : NOTHING) },
  {
    title: "",
    cell: (schedule) => actions(schedule, "small quiet bare"),
    class: "actions optional",
  },
];

function firstSchedule() {
  const about = h("p", null, "A schedule submits a job or a pipeline at set times.");
  return empty("schedules", "Make your first schedule", about, code(EXAMPLE));
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, query, signal }) {
  const after = query.get("cursor");
  await live(signal, async () => {
    const { schedules, cursor } = await api.get("/v1/schedules", {
      query: { cursor: after },
      signal,
    });
    const list = [
      table("Schedules", COLUMNS, schedules, {
        key: ({ name }) => name,
        href: ({ name }) => scheduleHref(name),
      }),
      pager(
        plural(schedules.length, "schedule"),
        after && hrefWith({ cursor: null }),
        cursor && hrefWith({ cursor }),
      ),
    ];
    patch(
      root,
      heading("Schedules"),
      card(null, schedules.length || after ? list : firstSchedule()),
    );
  });
}
