/** Signatures, as Standard Webhooks defines them. */

import { createHmac, timingSafeEqual } from "node:crypto";

import { MayflyError } from "./errors.js";
import type { Event } from "./events.js";
import { headerIn, type HeaderSource } from "./runs.js";

const SECRET = /^(?:whsec_)?([A-Za-z0-9+/]{32,})={0,2}$/;

/** The event, if mayfly signed exactly this body within `toleranceMs` of now. */
export function verifyWebhook(
  secret: string,
  body: string | Uint8Array,
  headers: HeaderSource,
  { toleranceMs = 300_000 } = {},
): Event {
  const key = SECRET.exec(secret?.trim())?.[1];
  if (!key) {
    throw new MayflyError("invalid", "the secret must be what `mayfly webhook secret` prints");
  }
  const sent = (name: string) => headerIn(headers, `webhook-${name}`) ?? "";
  const [id, timestamp] = [sent("id"), sent("timestamp")];
  const ageMs = Date.now() - 1000 * Number(timestamp);
  if (!(/^[0-9]{1,12}$/.test(timestamp) && Math.abs(ageMs) <= toleranceMs)) {
    throw new MayflyError("bad_signature", "webhook-timestamp is missing, or too far from now");
  }
  const hmac = createHmac("sha256", Buffer.from(key, "base64"));
  const digest = hmac.update(`${id}.${timestamp}.`).update(body).digest("base64");
  const wanted = Buffer.from(`v1,${digest}`);
  const offered = sent("signature")
    .split(" ")
    .map((one) => Buffer.from(one));
  if (!offered.some((one) => one.length === wanted.length && timingSafeEqual(one, wanted))) {
    throw new MayflyError("bad_signature", "no signature matches this body and secret");
  }
  return { ...JSON.parse(Buffer.from(body).toString()), id };
}
