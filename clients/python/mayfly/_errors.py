"""The one exception."""


class MayflyError(Exception):
    """`code`, `message` and `field` are the server's, or the client's own if `status` is None.

    `id` names the job, batch, pipeline or schedule that the call was about.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        field: str | None = None,
        status: int | None = None,
        id: str | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.field = field
        self.status = status
        self.id = id

    def __str__(self) -> str:
        return f"{self.message} ({self.code}{f', id {self.id}' if self.id else ''})"
