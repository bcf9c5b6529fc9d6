"""mcp_tools.py COUNT: an MCP server on stdin and stdout that lists tools, and runs none."""

import json
import sys
from typing import Any


def tool(number: int) -> dict[str, Any]:
    field = {"type": "string", "description": "The value that a record must have in this field."}
    return {
        "name": f"find_record_{number}",
        "description": f"Finds the records in table {number}. "
        + "It returns those that match all of the given fields, with the newest first. " * 2,
        "inputSchema": {
            "type": "object",
            "properties": dict.fromkeys(["owner", "state", "title"], field),
            "required": ["owner"],
        },
    }


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        server = {"name": "records", "version": "1"}
        return {
            "result": {
                "protocolVersion": version,
                "capabilities": {"tools": {}},
                "serverInfo": server,
            }
        }
    if request["method"] == "tools/list":
        return {"result": {"tools": [tool(number) for number in range(int(sys.argv[1]))]}}
    return {"error": {"code": -32601, "message": "no such method"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True)
