"""The device plugin and the exporter, in their pods. They hold every GPU open, and speak gRPC with the real kubelet."""

import json
import os
import signal
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import grpc

PLUGINS = "unix:///var/lib/kubelet/device-plugins"
POD_RESOURCES = "unix:///var/lib/kubelet/pod-resources/kubelet.sock"


def ask(path, body=None):
    with urlopen(f"http://10.200.0.1:9000/{path}", json.dumps(body).encode(), timeout=60) as reply:
        return json.load(reply)


def field(number, *parts):
    """In Protocol Buffers' encoding. Each field that we need is text or a message."""
    value = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size = len(value)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + value


def fields(message):
    found, stream = defaultdict(list), iter(message)

    def varint(byte):
        return byte if byte < 128 else byte & 127 | varint(next(stream)) << 7

    for byte in stream:
        key, size = varint(byte), varint(next(stream))
        if key & 7 == 2:
            found[key >> 3].append(bytes(next(stream) for _ in range(size)))
    return found


def list_and_watch(_, context):
    told = None
    while context.is_active():
        if (health := ask("health")) != told:
            yield b"".join(field(1, field(1, uuid), field(2, state)) for uuid, state in health.items())
        told = health
        time.sleep(2)


def allocate(request, _):
    def answer(container):
        uuids = [each.decode() for each in fields(container)[1]]
        paths = [f"/dev/nvidia{index}" for index, uuid in enumerate(ask("health")) if uuid in uuids]
        variable = field(1, field(1, "NVIDIA_VISIBLE_DEVICES"), field(2, ",".join(uuids)))
        return field(1, variable, *(field(3, field(1, path), field(2, path), field(3, "rw")) for path in paths))

    return b"".join(map(answer, fields(request)[1]))


def device_plugin():
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"{PLUGINS}/nvidia-gpu.sock")
    server.start()
    register = _channel(f"{PLUGINS}/kubelet.sock").unary_unary("/v1beta1.Registration/Register")
    register(field(1, "v1beta1") + field(2, "nvidia-gpu.sock") + field(3, "nvidia.com/gpu"))
    server.wait_for_termination()


def exporter():
    list_pods = _channel(POD_RESOURCES).unary_unary("/v1.PodResourcesLister/List")

    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            users = {
                uuid.decode(): [name[0].decode() for name in (pod[2], pod[1], container[1])]
                for pod in map(fields, fields(list_pods(b""))[1])
                for container in map(fields, pod[3])
                for devices in map(fields, container[2])
                for uuid in devices[2]
            }
            text = ask("metrics", users)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

    ThreadingHTTPServer(("", 9400), Metrics).serve_forever()


def _channel(socket):
    return grpc.insecure_channel(socket, [("grpc.default_authority", "localhost")])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    while not Path("/run/nvidia/validations/driver-ready").exists():
        time.sleep(1)
    held = [path.open("rb") for path in Path("/dev").glob("nvidia?")]
    ask("started", [sys.argv[1], os.environ["HOSTNAME"]])
    {"nvidia-device-plugin-daemonset": device_plugin, "nvidia-dcgm-exporter": exporter}[sys.argv[1]]()
