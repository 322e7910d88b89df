"""A real gRPC server: with TLS on port 8443, and without on 8080. Arguments: KEY CERTIFICATE"""

import asyncio
import sys
from pathlib import Path

import grpc


async def unary(request, context):
    token = dict(context.invocation_metadata()).get("authorization", "")
    print(token, flush=True)
    context.set_trailing_metadata([("seen", token)])
    return request


async def mirror(requests, context):
    async for request in requests:
        yield request


async def missing(request, context):
    await context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


async def serve():
    server = grpc.aio.server()
    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Mirror": grpc.stream_stream_rpc_method_handler(mirror),
        "Missing": grpc.unary_unary_rpc_method_handler(missing),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("mock.Echo", methods)])
    pair = [Path(path).read_bytes() for path in sys.argv[1:]]
    server.add_secure_port("127.0.0.1:8443", grpc.ssl_server_credentials([pair]))
    server.add_insecure_port("127.0.0.1:8080")
    await server.start()
    print("ready", flush=True)
    await server.wait_for_termination()


asyncio.run(serve())
