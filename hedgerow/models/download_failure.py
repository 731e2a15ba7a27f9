"""Says why a download failed."""

from http.client import responses


def cause(error: BaseException) -> str:
    """Gives the server's answer, or else the first error of the chain, which libraries wrap."""
    if (response := getattr(error, "response", None)) is not None:
        status = response.status_code
        return f"the server answered {status} {responses.get(status, '')}".strip()
    if earlier := error.__cause__ or error.__context__:
        return cause(earlier)
    return getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
