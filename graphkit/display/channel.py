"""The kernel's end of channel.js. A request is {id, name, arguments}; its reply has the id and a result or an error.

A browser that has waited long asks for "pending", the ids still being worked on, to learn whether a message was lost.
"""

from collections.abc import Callable
from typing import Any

from graphkit.display.sections import lines
from graphkit.draw import printable
from graphkit.errors import GraphkitError, bug_report

_MAX_ERROR_LENGTH = 20_000


def answer(
    widget: Any,
    request: dict[str, Any],
    buffers: list[memoryview],
    handle: Callable[..., Any],
    reword: Callable[[str], str] = str,
) -> None:
    """Replies with `handle(name, **arguments)`, which gives JSON or bytes. `reword` gets an error's message.

    It always replies: the browser waits, and an error that is only logged is never seen.
    """
    reply: dict[str, Any] = {"error": {"message": "graphkit failed: see the kernel's log."}}
    try:
        reply = {"result": handle(request["name"], **request["arguments"], **({"data": buffers[0]} if buffers else {}))}
    except GraphkitError as error:
        reply = {"error": {"message": lines(reword(str(error)), _MAX_ERROR_LENGTH)}}
    except KeyboardInterrupt:
        reply = {"error": {"message": "Interrupted.", "interrupted": True}}
    except Exception as error:
        message, *trace = map(printable, bug_report(f"answering {request['name']!r}", error).splitlines())
        reply = {"error": {"message": message, "trace": "\n".join(trace)}}
    finally:
        binary = [reply.pop("result")] if isinstance(reply.get("result"), bytes) else []
        widget.send(reply | {"id": request["id"]}, binary)
