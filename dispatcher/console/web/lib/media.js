/** What a file's name says that it is. */

/** @typedef {"image" | "video" | "audio"} Kind */

/** No type here can run a script, so SVG is not one. They are those of lib/http/media_type.c. */
const TYPES = new Map(
  Object.entries({
    png: "image/png",
    jpg: "image/jpeg",
    jpeg: "image/jpeg",
    gif: "image/gif",
    webp: "image/webp",
    avif: "image/avif",
    mp4: "video/mp4",
    webm: "video/webm",
    mp3: "audio/mpeg",
    wav: "audio/wav",
    ogg: "audio/ogg",
    m4a: "audio/mp4",
  }),
);

/** @param {string} name @returns {{kind: Kind | "other", type: string}} */
export function mediaOf(name) {
  const type = TYPES.get(name.match(/\.(\w+)$/)?.[1].toLowerCase() ?? "");
  if (!type) return { kind: "other", type: "application/octet-stream" };
  return { kind: /** @type {Kind} */ (type.split("/")[0]), type };
}
