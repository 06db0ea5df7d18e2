/** `code`, `message` and `field` are the server's, or the client's own if there is no `status`. */
export class MayflyError extends Error {
  override name = "MayflyError";
  code: string;
  field?: string;
  status?: number;
  /** The job, batch, pipeline or schedule that the call was about. */
  id?: string;

  constructor(
    code: string,
    message: string,
    details: { field?: string; status?: number; id?: string; cause?: unknown } = {},
  ) {
    super(message, details);
    this.code = code;
    this.field = details.field;
    this.status = details.status;
    this.id = details.id;
  }
}
