"""The ceiling for one Python process: read the request, and answer a constant."""

from collections.abc import Callable


def serving(respond: Callable[[bytes], bytes]):
    async def app(scope, receive, send):
        event = await receive()
        request = event["body"]
        while event["more_body"]:
            event = await receive()
            request += event["body"]
        answer = respond(request)
        headers = ((b"content-length", b"%d" % len(answer)), (b"content-type", b"application/json"))
        await send({"type": "http.response.start", "headers": headers, "status": 200})
        await send({"type": "http.response.body", "body": answer})

    return app


app = serving(lambda _: b'{"decision_id":"0000000000000000","arm":"a0"}')
