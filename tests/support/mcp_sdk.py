"""An HTTP server made with the `mcp` package. Its one argument is the port."""

import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from pydantic import BaseModel

server = MCPServer("sdk", instructions="Points are in metres.")


class Point(BaseModel):
    x: int
    y: int


@server.tool()
def mirror(point: Point) -> Point:
    return Point(x=point.y, y=point.x)


@server.tool()
def words(text: str) -> list[str]:
    return text.split()


@server.tool()
def picture() -> Image:
    return Image(data=b"GIF89a", format="gif")


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
