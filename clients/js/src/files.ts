/** Files on their way to the server, and outputs on their way to a folder. */

import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { lstat, mkdir, open, rename, rm, stat } from "node:fs/promises";
import { basename, join } from "node:path";

import { MayflyError } from "./errors.js";
import type { Request } from "./exchange.js";
import type { Output } from "./types.js";

const CHUNK_BYTES = 256 << 10;
const BLOCK_BYTES = 512;
const LONGEST_NAME_BYTES = 4096;

async function* readChunks(path: string | URL, size: number): AsyncGenerator<Uint8Array> {
  for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
    if ((size -= chunk.length) < 0) {
      break;
    }
    yield chunk;
  }
  if (size !== 0) {
    throw new MayflyError("invalid", `${path} changed while it was sent`);
  }
}

function* slices(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    yield bytes.subarray(start, start + CHUNK_BYTES);
  }
}

export async function contentOf(
  source: string | URL | Uint8Array,
): Promise<{ size: number; chunks: Request["chunks"] }> {
  if (source instanceof Uint8Array) {
    return { size: source.length, chunks: () => slices(source) };
  }
  const status = await stat(source);
  if (!status.isFile()) {
    const message = `${source} is not a regular file, so it could not be sent again`;
    throw new MayflyError("invalid", message);
  }
  return { size: status.size, chunks: () => readChunks(source, status.size) };
}

export function checkOutput(id: string, output: Output, sha256: string): void {
  if (sha256 !== output.sha256) {
    const name = JSON.stringify(output.path);
    const message = `${name} does not match its SHA-256; has the job run again?`;
    throw new MayflyError("corrupt", message, { id });
  }
}

/** Where a job's outputs land: whole or not at all, and never through a link. */
export class Folder {
  constructor(
    readonly root: string,
    readonly id: string,
  ) {}

  /** Returns the folder that the file goes in. */
  async #makeWay(path: string): Promise<string> {
    const { id } = this;
    const steps = path.split("/");
    // On Windows, a step could also hold a drive or a backslash.
    if (steps.some((step) => ["", ".", ".."].includes(step) || basename(step) !== step)) {
      const message = `${JSON.stringify(path)} leads out of the folder`;
      throw new MayflyError("unsafe_path", message, { id });
    }
    let parent = this.root;
    for (const step of steps.slice(0, -1)) {
      parent = join(parent, step);
      const status = await lstat(parent).catch(() => undefined);
      if (status?.isSymbolicLink()) {
        throw new MayflyError("unsafe_path", `${parent} is a link`, { id });
      } else if (!status) {
        await mkdir(parent, { recursive: true });
      }
    }
    return parent;
  }

  async save(output: Output, chunks: AsyncIterable<Uint8Array>): Promise<void> {
    const partial = join(await this.#makeWay(output.path), `.mayfly-${randomUUID()}`);
    const file = await open(partial, "wx", output.executable ? 0o777 : 0o666);
    const digest = createHash("sha256");
    try {
      for await (const chunk of chunks) {
        digest.update(chunk);
        await file.appendFile(chunk);
      }
      await file.close();
      checkOutput(this.id, output, digest.digest("hex"));
      await rename(partial, join(this.root, output.path));
    } catch (error) {
      await file.close().finally(() => rm(partial, { force: true }));
      throw error;
    }
  }
}

/** Takes a stream by counts of bytes. It gives fewer only at the end. */
class Reader {
  #rest: Uint8Array = new Uint8Array();

  constructor(readonly chunks: AsyncIterator<Uint8Array, void>) {}

  async *pieces(size: number): AsyncGenerator<Uint8Array, void> {
    while (size > 0) {
      const rest = this.#rest.length > 0 ? this.#rest : (await this.chunks.next()).value;
      if (!rest) {
        return;
      }
      const piece = rest.subarray(0, size);
      this.#rest = rest.subarray(size);
      size -= piece.length;
      yield piece;
    }
  }

  async take(size: number): Promise<Buffer> {
    const pieces = [];
    for await (const piece of this.pieces(size)) {
      pieces.push(piece);
    }
    return Buffer.concat(pieces);
  }
}

function padding(size: number): number {
  return (BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES;
}

/** Reads up to a member's data, in GNU's format, where a long name is a member of the type L. */
async function nextName(archive: Reader): Promise<string> {
  const header = await archive.take(BLOCK_BYTES);
  const size = parseInt(header.toString("ascii", 124, 136), 8);
  const isLong = header.toString("ascii", 156, 157) === "L" && size <= LONGEST_NAME_BYTES;
  const name = isLong
    ? await archive.take(size + padding(size) + BLOCK_BYTES)
    : header.subarray(0, 100);
  return name.toString("utf8", 0, name.includes(0) ? name.indexOf(0) : undefined);
}

/** The result says what the files are. The archive only gives their order and their bytes. */
export async function unpack(
  chunks: AsyncIterator<Uint8Array, void>,
  outputs: Output[],
  folder: Folder,
): Promise<void> {
  const archive = new Reader(chunks);
  const missing = new Map(outputs.map((output) => [output.path, output]));
  while (missing.size > 0) {
    const output = missing.get(await nextName(archive));
    if (!output) {
      const message = "the archive does not match the result; has the job run again?";
      throw new MayflyError("corrupt", message, { id: folder.id });
    }
    missing.delete(output.path);
    await folder.save(output, archive.pieces(output.size));
    await archive.take(padding(output.size));
  }
}
