"""A simulated host's nvidia-smi or systemctl: `standin.py HOST PORT PATH ARGUMENT...` asks the lab what to print.

Run by path with `python -I -S`, so it imports only the standard library.
"""

import json
import sys
from http.client import HTTPConnection

if __name__ == "__main__":
    host, port, path, *arguments = sys.argv[1:]
    connection = HTTPConnection(host, int(port), timeout=120)
    connection.request("POST", path, json.dumps(arguments))
    answer = json.load(connection.getresponse())
    sys.stdout.write(answer["output"])
    sys.exit(answer["code"])
