"""The gRPC server: identifies each caller, and turns errors into statuses."""

import ipaddress
import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from evalfacts import limits
from evalfacts.client.status import to_status
from evalfacts.errors import Fault, Refused
from evalfacts.runtime.caller import identify
from evalfacts.runtime.database import is_outage

log = logging.getLogger(__name__)

_OPTIONS = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 8 * limits.MIB)]


async def start_server(
    address: str, token: str, services: Mapping[ServiceDescriptor, object]
) -> grpc.aio.Server:
    """Serves each object's methods, which are named for the RPCs and take a request and a Caller."""
    if not token and not _is_local(address):
        message = f"Listening on {address} would let anyone in. Set EVALFACTS_TOKEN, or listen on loopback."
        raise Refused(message, reason="TOKEN_REQUIRED")
    server = grpc.aio.server(options=_OPTIONS)
    healthy: Any = health.aio.HealthServicer()
    for descriptor, rpc in services.items():
        handlers = {
            method.name: _handler(method, getattr(rpc, method.name), token) for method in descriptor.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(descriptor.full_name, handlers)]
        )
        await healthy.set(descriptor.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    names = [descriptor.full_name for descriptor in services]
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        message = f"Cannot listen on {address}: it is in use, or is not an address of this machine."
        raise Refused(message, reason="CANNOT_LISTEN", code="UNAVAILABLE") from None
    await server.start()
    return server


def _is_local(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return address.startswith("unix:") or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _handler(method: MethodDescriptor, call: Any, token: str) -> Any:
    async def one_reply(request: Any, context: Any) -> Any:
        try:
            return await call(request, identify(dict(context.invocation_metadata()), method.name, token))
        except Exception as error:
            await context.abort(*to_status(_refusal(method, request, error)))

    async def many_replies(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            async for reply in call(
                request, identify(dict(context.invocation_metadata()), method.name, token)
            ):
                yield reply
        except Exception as error:
            await context.abort(*to_status(_refusal(method, request, error)))

    codec = (
        GetMessageClass(method.input_type).FromString,
        GetMessageClass(method.output_type).SerializeToString,
    )
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(many_replies, *codec)
    if method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(one_reply, *codec)
    return grpc.unary_unary_rpc_method_handler(one_reply, *codec)


def _with_nul(place: str, value: object) -> Iterator[str]:
    """The places in a request of the texts that have one. A stream of requests is not read again."""
    if isinstance(value, str):
        yield from [place] * ("\0" in value)
    elif isinstance(value, Message):
        for field, part in value.ListFields():
            yield from _with_nul(f"{place}.{field.name}".lstrip("."), part)
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _with_nul(f"{place}[{str(key)[:64]!r}]", key if "\0" in str(key) else part)
    elif isinstance(value, Sequence) and not isinstance(value, bytes):
        for index, part in enumerate(value):
            yield from _with_nul(f"{place}[{index}]", part)


def _refusal(method: MethodDescriptor, request: object, error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    # A data exception: a NUL in a name, say, or a number out of range.
    if str(getattr(cause := getattr(error, "orig", None), "sqlstate", "")).startswith("22"):
        faults = [Fault(place, "it has a NUL character") for place in islice(_with_nul("", request), 20)]
        message = "A value in the request cannot be stored" + ("." if faults else f": {cause}")
        return Refused(message, reason="INVALID_INPUT", faults=faults)
    # No data found: the call had read the run, and lost a race with its purge.
    if getattr(cause, "sqlstate", "") == "P0002":
        return Refused("The run was purged just now.", reason="RUN_PURGED", code="NOT_FOUND")
    service = method.containing_service.name.lower()
    if is_outage(error):
        return Refused(
            f"The {service} cannot reach its database.", reason="DATABASE_DOWN", code="UNAVAILABLE"
        )
    log.error("%s failed", method.full_name, exc_info=error)
    message = (
        f"{method.name} failed inside the {service} ({type(error).__name__})."
        " A server logs the details, and a local command shows them with EVALFACTS_DEBUG=1."
    )
    return Refused(message, reason="INTERNAL", code="INTERNAL")
