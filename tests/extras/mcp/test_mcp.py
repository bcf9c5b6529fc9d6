"""MCP servers: where they come from, what becomes of their tools, and each way that they fail."""

import json
import signal
import socket
import sys
import threading
import unittest
from pathlib import Path

from harness import (
    BYPASS,
    KEY,
    PATIENCE,
    PEERS,
    ROOT,
    Case,
    free_port,
    is_running,
    needs,
    wait_until,
)
from mcp_http import HARMLESS, McpServer
from server import CLOSE, call, plain, say

TESTS = ROOT / "tests/support"
SECRET = "token-0123456789"


def needs_peer(name):
    return unittest.skipUnless((PEERS / name).exists(), f"needs {name} in build/python")


def config(**servers):
    return json.dumps({"mcpServers": servers})


def flag(**servers):
    return ["--mcp-config", config(**servers)]


def text(words):
    return {"type": "text", "text": words}


class McpCase(Case):
    def stdio(self, name="s", entry=None, **options):
        """Returns the entry of a scripted server. `name` names its log."""
        script = json.dumps({"log": str(self.top / name), **options})
        args = [str(TESTS / "mcp_stdio.py"), script]
        return {"command": sys.executable, "args": args, **(entry or {})}

    def http(self, entry=None, **options):
        self.remote = McpServer(**options)
        self.addCleanup(self.remote.close)
        return {"type": "http", "url": self.remote.url, **(entry or {})}

    def lines(self, name):
        path = self.top / name
        return path.read_text().splitlines() if path.exists() else []

    def received(self, name="s"):
        return [json.loads(line) for line in self.lines(name)]

    def offered(self, *args, **options):
        tools = self.first_request(*args, **options).tools
        return {name: tool for name, tool in tools.items() if name.startswith("mcp__")}

    def use(self, entry, *names, arguments=None, **options):
        pairs = [(f"mcp__s__{name}", arguments or {"n": n}) for n, name in enumerate(names)]
        return self.results(pairs, *flag(s=entry), **options)

    def assert_skipped(self, entry, words, **options):
        self.assertEqual(self.offered(*flag(s=entry), **options), {})
        self.assertRegex(self.err, rf"\Amote: MCP server skipped: s: .*{words}.*\n\Z")


class Configuration(McpCase):
    def user_file(self, project=None, **servers):
        content = {"mcpServers": servers, "projects": {str(self.project): project or {}}}
        self.write(self.home / ".claude.json", json.dumps(content))

    def test_the_strongest_source_of_a_name_wins(self):
        def servers(source, names):
            return {name: self.stdio(source, tools=[source]) for name in names}

        self.user_file({"mcpServers": servers("local", "ab")}, **servers("user", "abcd"))
        self.write(".mcp.json", config(**servers("shared", "abc")))
        flags = [*flag(**servers("early", "a")), *flag(**servers("late", "a"))]
        self.assertEqual(
            list(self.offered("--trust-project", *flags)),
            ["mcp__a__late", "mcp__b__local", "mcp__c__shared", "mcp__d__user"],
        )
        self.assertEqual(self.err, "")

    def test_an_untrusted_server_neither_starts_nor_shadows(self):
        self.user_file(s=self.stdio("user"))
        self.write(".mcp.json", config(s=self.stdio("shared"), t=self.stdio("shared")))
        self.assertEqual(list(self.offered()), ["mcp__s__echo"])
        self.assertEqual(self.lines("shared.pids"), [])
        self.assertRegex(self.err, r"\A.*--trust-project.*\n\Z")

    def test_disabled_servers_do_not_start(self):
        self.user_file({"disabledMcpServers": ["a", "b"]}, a=self.stdio())
        self.write(".mcp.json", config(b=self.stdio(), c=self.stdio(), d=self.stdio("d")))
        self.write(".claude/settings.local.json", '{"disabledMcpjsonServers": ["c"]}')
        self.assertEqual(list(self.offered("--trust-project")), ["mcp__d__echo"])
        self.assertEqual((self.lines("s.pids"), self.err), ([], ""))

    def test_the_user_file_lies_in_claude_config_dir(self):
        self.user_file(home=self.stdio())
        self.write(self.top / "config/.claude.json", config(moved=self.stdio()))
        offered = self.offered(env={"CLAUDE_CONFIG_DIR": self.top / "config"})
        self.assertEqual(list(offered), ["mcp__moved__echo"])

    def test_denied_and_allowed_servers(self):
        servers = {"a": self.stdio("a"), "b": self.stdio("b"), "c": self.http()}
        a, c = {"serverName": "a"}, {"serverName": "c"}
        for denied, allowed, wanted in [
            ([a], None, "bc"),
            ([a], [a, c], "c"),
            ([], [], ""),
        ]:
            with self.subTest((denied, allowed)):
                lists = {"deniedMcpServers": denied, "allowedMcpServers": allowed}
                self.write(self.home / ".claude/settings.json", json.dumps(lists))
                offered = self.offered(*flag(**servers))
                self.assertEqual({name.split("__")[1] for name in offered}, set(wanted))
                self.assertEqual(self.err.count("settings.json"), 3 - len(wanted))

    def test_a_project_can_not_widen_the_allowlist(self):
        self.write(self.home / ".claude/settings.json", '{"allowedMcpServers": []}')
        self.write(".claude/settings.json", '{"allowedMcpServers": [{"serverName": "s"}]}')
        self.assertEqual(self.offered("--trust-project", *flag(s=self.stdio())), {})
        self.assertEqual(self.lines("s.pids"), [])

    def test_a_list_of_servers_that_is_not_understood_stops_the_run(self):
        odd = [["s"], "s", [{"serverCommand": ["x"]}], [{"serverName": "t", "serverUrl": "*"}]]
        odd.append([{"serverName": "s*"}])
        for key, value in [("allowedMcpServers", {}), *(("deniedMcpServers", it) for it in odd)]:
            self.write(self.home / ".claude/settings.json", json.dumps({key: value}))
            self.mote("-p", "go", *flag(s=self.stdio()), status=2)
            self.assertIn(f"settings.json: {key} must be", self.err)
        self.assertEqual(self.lines("s.pids"), [])

    def test_strict_and_bare(self):
        self.user_file(user=self.stdio())
        self.write(".mcp.json", config(project=self.stdio()))
        self.write("servers.json", json.dumps({"named": self.stdio("named")}))
        args = ["--trust-project", "--mcp-config", "servers.json"]
        self.assertEqual(list(self.offered("--strict-mcp-config", *args)), ["mcp__named__echo"])
        self.assertEqual(self.offered("--bare", *args), {})
        self.assertIn("--mcp-config is ignored", self.err)
        self.assertEqual((self.lines("s.pids"), len(self.lines("named.pids"))), ([], 1))

    def test_a_bad_flag_is_a_usage_error(self):
        self.write("list.json", "[]")
        for operand, words in [("no.json", "no.json"), ("{x", "line 1"), ("list.json", "object")]:
            args = [*flag(s=self.stdio()), "--mcp-config", operand, *flag(t=self.stdio())]
            self.fails(2, f"--mcp-config: .*{words}", "-p", "go", *args)
        self.assertEqual(self.lines("s.pids"), [])

    def test_a_broken_user_file_is_a_warning(self):
        for content in ["{", '{"mcpServers": []}']:
            self.write(self.home / ".claude.json", content)
            self.assertEqual(list(self.offered(*flag(s=self.stdio()))), ["mcp__s__echo"])
            self.assertRegex(self.err, r"\A.*\.claude\.json.*\n\Z")

    def test_a_bad_entry_is_one_warning(self):
        url = self.http()["url"]
        for entry, words in [
            ({"type": "sse", "url": url}, '"sse" is not supported'),
            ({"type": "ws", "url": url}, '"ws" is not supported'),
            ({"url": url}, '"type": "http"'),
            ("text", '"command"'),
            ({"command": "true", "args": "-v"}, '"args" must be an array'),
            ({"type": "http", "url": "${UNSET}"}, "no valid"),
            ({"type": "http", "url": url, "headers": {"A": "b\r\nC: d"}}, "line break"),
        ]:
            with self.subTest(entry):
                self.assert_skipped(entry, words)
        self.assertEqual(self.remote.requests, [])

    def test_variables_expand_and_the_key_stays_behind(self):
        self.write(self.home / ".claude/settings.json", '{"env": {"BOTH": "settings"}}')
        entry = self.stdio(tools=["surroundings"], entry={"env": {"OWN": "<${BOTH}>", "N": 1}})
        expected = {
            "${BOTH}${ONE}": "settings1",
            "${UNSET:-a:-b}": "a:-b",
            "${EMPTY:-d}": "",
            "${UNSET} $ONE ${": "${UNSET} $ONE ${",
            "${CLAUDE_PROJECT_DIR}": str(self.project),
            "${OPENROUTER_API_KEY:-gone}${COPY}": "gone",
        }
        entry["args"] += list(expected)
        env = {"BOTH": "outside", "ONE": "1", "EMPTY": "", "COPY": KEY}
        result = self.use(entry, "surroundings", env=env)[0]

        seen = json.loads(result)
        self.assertEqual(seen["args"], list(expected.values()))
        self.assertEqual(
            [seen["env"][name] for name in ["OWN", "N", "BOTH", "CLAUDE_PROJECT_DIR"]],
            ["<settings>", "1", "settings", str(self.project)],
        )
        self.assertNotIn("API key hidden", result)


class Tools(McpCase):
    def schema(self, original):
        entry = self.stdio(tools=[{"name": "t", "inputSchema": original}])
        self.mote("-p", "go", *flag(s=entry), script=[call("ToolSearch", query="t"), say("ok")])
        return self.server.requests[-1].tools["mcp__s__t"]["parameters"]

    def test_names_are_legal_and_unique_and_calls_use_the_original(self):
        names = ["a.b", "a_b", "a/b", "é", "x" * 100 + "1", "x" * 100 + "2"]
        args = flag(**{"my server": self.stdio(tools=names)})
        offered = list(self.offered(*args))
        self.assertEqual(offered[0], "mcp__my_server__a_b")
        for name in offered:
            self.assertRegex(name, r"\Amcp__my_server__[A-Za-z0-9_-]{1,48}\Z")

        results = self.results([(name, {}) for name in offered], *args)
        self.assertEqual([json.loads(result)["name"] for result in results], names)

        rule = f"mcp__my_server__{names[-1]}"
        self.assertEqual(list(self.offered(*args, "--disallowedTools", rule)), offered[:-1])

    def test_hints_decide_what_runs_unasked(self):
        hints = {
            "closed": HARMLESS,
            "open": {"readOnlyHint": True},
            "writes": {"openWorldHint": False},
            "silent": None,
        }
        tools = [{"name": name, "annotations": value} for name, value in hints.items()]
        args = flag(s=self.stdio(tools=tools))
        pairs = [(f"mcp__s__{name}", {}) for name in hints]

        for more, expected in [
            ([], ["closed"]),
            (["--permission-mode", "default"], ["closed"]),
            (["--allowedTools", "mcp__*"], ["closed"]),
            (["--allowedTools", "mcp__s__w*"], ["closed", "writes"]),
            (["--allowedTools", "mcp__s"], list(hints)),
            (["--allowedTools", "mcp__s", "--permission-mode", "plan"], ["closed", "open"]),
            ([BYPASS, "--disallowedTools", "mcp__s"], []),
        ]:
            with self.subTest(more):
                results = self.results(pairs, *args, *more)
                ran = [name for name, got in zip(hints, results) if "permission denied" not in got]
                self.assertEqual(ran, expected)

    def test_a_schema_is_an_object_with_properties(self):
        for original in [None, {}, {"type": "object", "$schema": "x"}, "junk", {"properties": 1}]:
            self.assertEqual(self.schema(original), {"type": "object", "properties": {}})

    def test_references_are_inlined(self):
        node = {"type": "object", "title": "Node", "properties": {"next": {"$ref": "#/$defs/N"}}}
        original = {
            "$defs": {"N": node},
            "properties": {
                "head": {"$ref": "#/$defs/N", "title": "Head"},
                "either": {"anyOf": [{"type": "null"}, {"type": "array"}], "default": {"$ref": 1}},
                "again": {"$ref": "#/properties/either/anyOf/0"},
                "nowhere": {"$ref": "other.json#/$defs/N"},
            },
            "required": ["head"],
        }
        either = [{"type": "null"}, {"type": "array", "items": {}}]
        properties = {
            "head": {"type": "object", "title": "Head", "properties": {"next": {}}},
            "either": {"anyOf": either, "default": {"$ref": 1}},
            "again": {"type": "null"},
            "nowhere": {},
        }
        self.assertEqual(
            self.schema(original),
            {"type": "object", "properties": properties, "required": ["head"]},
        )

    def test_branches_at_the_top_are_merged(self):
        original = {
            "definitions": {"B": {"properties": {"a": {"type": "null"}, "b": {}}}},
            "oneOf": [
                {"properties": {"a": {"const": 1}, "b": {}}},
                {"allOf": [{"$ref": "#/definitions/B"}]},
            ],
        }
        properties = {"a": {"anyOf": [{"const": 1}, {"type": "null"}]}, "b": {}}
        self.assertEqual(self.schema(original), {"type": "object", "properties": properties})

    def test_what_only_an_older_draft_allows_is_left_out(self):
        old = {
            "above": {"minimum": 0, "exclusiveMinimum": True},
            "up_to": {"maximum": 9, "exclusiveMaximum": False},
            "required": {"items": {"type": "any", "required": True}, "description": None},
            "data": {"default": {"required": True}, "nullable": True},
        }
        new = {
            "above": {"minimum": 0, "exclusiveMinimum": 0},
            "up_to": {"maximum": 9},
            "required": {"items": {}},
            "data": old["data"],
        }
        self.assertEqual(
            self.schema({"properties": old, "required": True}),
            {"type": "object", "properties": new},
        )

    def test_references_that_multiply_are_bounded(self):
        levels = {
            f"d{n}": {"properties": {f"p{i}": {"$ref": f"#/$defs/d{n + 1}"} for i in range(20)}}
            for n in range(20)
        }
        schema = self.schema({"$defs": levels, "$ref": "#/$defs/d0"})
        self.assertEqual(len(schema["properties"]), 20)
        self.assertLess(len(json.dumps(schema)), 100000)

    def test_an_odd_parameter_is_renamed_and_a_list_in_a_text_is_parsed(self):
        text, many = {"type": "string"}, {"anyOf": [{"type": "array"}, {"type": "null"}]}
        properties = {"ids[]": many, "where": {"type": "object"}, "note": text, "bad": many}
        original = {"properties": properties, "required": ["ids[]"]}
        schema = self.schema(original)
        (name,) = schema["required"]
        self.assertRegex(name, r"^ids\w+$")
        self.assertIn(name, schema["properties"])

        entry = self.stdio(tools=[{"name": "echo", "inputSchema": original}])
        given = {name: "[1]", "where": '{"a": 2}', "note": "[3]", "bad": "[4"}
        self.results([("mcp__s__echo", given)], BYPASS, *flag(s=entry))
        self.assertEqual(
            self.received()[-1]["params"]["arguments"],
            {"ids[]": [1], "where": {"a": 2}, "note": "[3]", "bad": "[4"},
        )

    def test_a_reply_that_is_not_json_fails_its_call(self):
        self.assertIn("not valid JSON", self.use(self.stdio(tools=["nan"]), "nan")[0])

    def test_every_page_is_listed(self):
        offered = self.offered(*flag(s=self.stdio(tools=list("abcde"), page=2)))
        self.assertEqual(list(offered), [f"mcp__s__{name}" for name in "abcde"])
        self.assertEqual(self.err, "")

    def test_lists_are_bounded(self):
        self.assertEqual(list(self.offered(*flag(s=self.stdio(cursor="0")))), ["mcp__s__echo"])
        self.assertIn("100 pages", self.err)

        many = self.stdio(tools=[f"t{n}" for n in range(1100)])
        self.assertIn("There are 1000 more tools", self.first_request(*flag(s=many)).system)
        self.assertIn("past 1000", self.err)

        self.assertEqual(len(self.offered(*flag(s=self.stdio(tools=["huge", "echo"])))), 1)
        self.assertIn("huge", self.err)

    def test_prose_is_bounded_and_goes_with_the_tools(self):
        tools = [{"name": "t", "description": "d" * 9000}]
        args = flag(s=self.stdio(tools=tools, instructions="Be kind. " + "i" * 9000))
        request = self.first_request(*args)
        self.assertEqual(len(request.tools["mcp__s__t"]["description"]), 4096)
        self.assertRegex(request.system, r"MCP server s:\nBe kind\. i{4000,4096}\.\.\.")
        self.assertNotIn("Be kind", self.first_request(*args, "--disallowedTools", "mcp__s").system)

    def test_a_subagents_list_of_tools_covers_them_and_the_runs_list_does_not(self):
        args = flag(s=self.stdio())
        self.assertIn("mcp__s__echo", self.first_request(*args, "--tools=Read").tools)

        self.write(".claude/agents/a.md", "---\nname: a\ndescription: d\ntools: Read\n---\nGo.")
        script = [call("Agent", prompt="p", subagent_type="a"), say("child"), say("ok")]
        self.mote("-p", "go", *args, script=script)
        self.assertEqual(list(self.server.requests[1].tools), ["Read"])

    def test_a_server_without_tools_is_not_asked_for_them(self):
        self.assertEqual(self.offered(*flag(s=self.stdio(capabilities={}))), {})
        self.assertEqual(self.err, "")


class Results(McpCase):
    def shown(self, *replies):
        pairs = [("mcp__s__give", reply) for reply in replies]
        return self.results(pairs, *flag(s=self.stdio(tools=["give"])))

    def test_each_kind_of_content(self):
        blocks = [
            text("one"),
            {"type": "resource_link", "name": "notes", "uri": "file:///n"},
            {"type": "resource", "resource": {"uri": "file:///t", "text": "inside"}},
            {"type": "resource", "resource": {"uri": "file:///b", "blob": "QUJD"}},
            {"type": "audio", "mimeType": "audio/wav", "data": "QUJD"},
        ]
        whole, empty, failed = self.shown(
            {"content": blocks}, {"content": []}, {"content": [text("why")], "isError": True}
        )
        self.assertEqual(
            whole.splitlines(),
            [
                "one",
                "[Link to notes: file:///n]",
                "[Resource file:///t]",
                "inside",
                "[Resource file:///b]",
                "[3 bytes of data, which can't be shown.]",
                "[3 bytes of audio/wav, which can't be shown.]",
            ],
        )
        self.assertEqual((empty, failed), ("[No output.]", "Error: why"))

    def test_structured_content_is_shown_once(self):
        cases = [
            ([], {"a": 1}, '{"a":1}'),
            (["One row."], {"a": 1}, 'One row.\n{"a":1}'),
            (['{ "a": 1 }'], {"a": 1}, '{ "a": 1 }'),
            (["hi"], {"result": "hi"}, "hi"),
            (["1", "2"], {"result": [1, 2]}, "1\n2"),
            (["1"], {"result": [1, 2]}, '1\n{"result":[1,2]}'),
        ]
        replies = [
            {"content": [text(words) for words in texts], "structuredContent": value}
            for texts, value, _ in cases
        ]
        self.assertEqual(self.shown(*replies), [expected for _, _, expected in cases])

    def test_an_image_is_never_text(self):
        images = [("image/png", "QUJD"), ("image/tiff", "QUJD"), ("image/png", "QUJD?")]
        blocks = [{"type": "image", "mimeType": kind, "data": data} for kind, data in images]
        blocks.append({"type": "image", "mimeType": "image/png", "data": "QUJD" * 1800000})
        result = self.shown({"content": blocks})[0]
        self.assertNotIn("QUJD", result)
        self.assertEqual(result.count("can't be shown"), 3)
        urls = [part["image_url"]["url"] for part in self.server.requests[-1].last[1:]]
        self.assertEqual(urls, ["data:image/png;base64,QUJD"])


class Stdio(McpCase):
    def behave(self, *names, entry=None, **options):
        return self.use(self.stdio(tools=sorted(set(names)), entry=entry), *names, **options)

    def assert_all_end(self):
        pids = self.lines("s.pids")
        self.assertEqual(len(pids), 2)
        wait_until(lambda: not any(map(is_running, pids)))

    def start_long_call(self, **options):
        self.serve([call("mcp__s__late")])
        process = self.start("-p", "go", *flag(s=self.stdio(tools=["late"], **options)))
        wait_until(lambda: any("tools/call" in line for line in self.lines("s")))
        return process

    def test_the_whole_conversation(self):
        self.assertEqual(
            json.loads(self.behave("echo")[0]), {"name": "echo", "arguments": {"n": 0}}
        )
        self.assertEqual(
            [message["method"] for message in self.received()],
            ["initialize", "notifications/initialized", "tools/list", "tools/call"],
        )
        self.assertEqual(self.err, "")

    def test_servers_start_side_by_side(self):
        a = self.stdio("a", awaits=[str(self.top / "b")])
        b = self.stdio("b", awaits=[str(self.top / "a")])
        self.assertEqual(list(self.offered(*flag(a=a, b=b))), ["mcp__a__echo", "mcp__b__echo"])

    def test_one_that_hangs_or_chatters_costs_only_itself(self):
        args = flag(
            a=self.stdio("a", start="hang"), b=self.stdio("b", start="chatter"), c=self.http()
        )
        self.assertIn("mcp__c__echo", self.offered(*args, env={"MCP_TIMEOUT": 4000}))
        self.assertRegex(self.err, r"\A.* a: it did not answer in time\n.* b: .*\n\Z")

    def test_a_failure_to_start_gives_its_cause(self):
        self.assert_skipped({"command": "no-such-program"}, "can't start no-such-program")
        self.assert_skipped(self.stdio(start="refuse"), r"too old \(error -32022\)")
        crashing = self.stdio(start="crash", entry={"env": {"TOKEN": SECRET}})
        self.assert_skipped(crashing, "it has exited.* the token .* is wrong")
        self.assertNotIn(SECRET, self.err)

    def test_requests_of_the_server_are_answered(self):
        ping, roots = json.loads(self.behave("ask_back")[0])
        self.assertEqual(ping, {"jsonrpc": "2.0", "id": 3, "result": {}})
        self.assertEqual((roots["id"], roots["error"]["code"]), ("two", -32601))

    def test_noise_on_both_streams_is_skipped(self):
        self.assertEqual((self.behave("noisy"), self.err), (["heard"], ""))

    def test_an_error_reply_is_an_error_result(self):
        self.assertEqual(self.behave("refuse"), ["Error: MCP server s: no (error -32602)"])

    def test_a_flood_ends_the_server_and_not_the_run(self):
        flood, echo = self.behave("flood", "echo")
        self.assertIn("more than 32 MB", flood)
        self.assertIn('"name": "echo"', echo)

    def test_a_call_that_times_out_is_cancelled_and_its_reply_dropped(self):
        late, echo = self.behave("late", "echo", entry={"timeout": 3000})
        self.assertIn("did not answer in time", late)
        self.assertIn('"name": "echo"', echo)
        asked, cancel = self.received()[3:5]
        self.assertEqual(cancel["method"], "notifications/cancelled")
        self.assertEqual(cancel["params"]["requestId"], asked["id"])

    def test_a_server_that_does_not_read_blocks_nothing(self):
        pairs = [("mcp__s__deaf", {}), ("mcp__s__deaf", {"big": "x" * 200000})]
        args = flag(s=self.stdio(tools=["deaf"]))
        results = self.results(pairs, *args, env={"MCP_TOOL_TIMEOUT": 1000})
        self.assertIn("did not answer in time", results[1])

    def test_a_dead_server_is_started_again_three_times(self):
        results = self.behave(*["die", "echo"] * 4)
        for result in results[0::2]:
            self.assertRegex(result, "^Error: .*it has exited.*out of luck")
        for result in results[1:7:2]:
            self.assertIn('"name": "echo"', result)
        self.assertIn("not started again", results[7])
        self.assertEqual(len(self.lines("s.pids")), 4)

    def test_a_death_between_calls_costs_no_call(self):
        def after_its_end(_):
            pid = self.lines("s.pids")[0]
            wait_until(lambda: not Path(f"/proc/{pid}").exists())
            return call("mcp__s__echo")

        script = [call("mcp__s__leave"), after_its_end, say("done")]
        self.mote("-p", "go", *flag(s=self.stdio(tools=["leave", "echo"])), script=script)
        self.assertIn('"name": "echo"', self.server.requests[-1].last)

    def test_nothing_outlives_the_run(self):
        self.offered(*flag(s=self.stdio(stubborn=True)))
        self.assertEqual([pid for pid in self.lines("s.pids") if is_running(pid)], [])
        self.assertEqual((len(self.lines("s.pids")), self.err), (2, ""))

    def test_nothing_outlives_a_kill(self):
        self.start_long_call(stubborn=True).kill()
        self.assert_all_end()

    def test_a_signal_cancels_the_call(self):
        process = self.start_long_call(stubborn=True)
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)
        self.assertIn("notifications/cancelled", [each["method"] for each in self.received()])
        self.assert_all_end()

    def test_only_an_idempotent_call_runs_again_after_a_crash(self):
        for hints, words in [
            ({"idempotentHint": True}, "in time"),
            ({}, "may or may not have run"),
        ]:
            process = self.start_long_call()
            process.kill()
            process.wait()
            (self.top / "s").unlink()

            entry = self.stdio("again", tools=[{"name": "late", "annotations": hints}])
            args = ["--continue", BYPASS, *flag(s=entry)]
            request = self.first_request(*args, env={"MCP_TOOL_TIMEOUT": 100})
            self.assertIn(words, request.results[-1])

    def test_a_signal_ends_the_start(self):
        process = self.start("-p", "go", *flag(s=self.stdio(start="hang", stubborn=True)))
        wait_until(lambda: self.lines("s"))
        process.send_signal(signal.SIGTERM)
        self.finish(process, 143)
        self.assertNotIn("skipped", self.err)
        self.assert_all_end()


class Http(McpCase):
    def test_a_session_in_json_and_in_events(self):
        for streams in [False, True]:
            entry = self.http({"headers": {"Authorization": "Bearer ${T}"}}, streams=streams)
            self.assertEqual(self.use(entry, "echo", env={"T": SECRET}), ['{"n": 0}'])
            self.assertEqual(
                self.remote.methods(),
                ["initialize", "notifications/initialized", "tools/list", "tools/call", "DELETE"],
            )
            for request in self.remote.requests:
                self.assertEqual(request.headers["authorization"], f"Bearer {SECRET}")
                self.assertNotIn(KEY, str(request.headers))

    def test_servers_start_side_by_side(self):
        barrier = threading.Barrier(2, timeout=PATIENCE)

        def meet(request):
            if request.method != "DELETE":
                barrier.wait()

        offered = self.offered(*flag(a=self.http(intercept=meet), b=self.http(intercept=meet)))
        self.assertLessEqual({"mcp__a__echo", "mcp__b__echo"}, set(offered))

    @needs("openssl")
    def test_a_server_that_is_silent_behind_tls_costs_only_itself(self):
        silent = self.http(tls=self.certificate(), intercept=lambda _: [b""])
        mute = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(mute.close)
        unready = {"type": "http", "url": f"https://127.0.0.1:{mute.getsockname()[1]}/"}

        args = flag(a=silent, b=self.http(tls=self.certificate()), c=unready)
        env = {"SSL_CERT_FILE": self.top / "ca.pem", "MCP_TIMEOUT": 3000}
        self.assertIn("mcp__b__echo", self.offered(*args, env=env))
        self.assertRegex(self.err, r"\A.* a: it did not answer in time\n.* c: timed out.*\n\Z")

    def test_a_ping_within_a_call_is_answered(self):
        self.assertEqual(self.use(self.http(), "ping"), ["pinged"])
        answer = self.remote.requests[self.remote.methods().index("answer")]
        self.assertEqual(answer.body, {"jsonrpc": "2.0", "id": 3, "result": {}})

    def test_a_forgotten_session_is_made_again(self):
        results = self.use(self.http(), *["forget"] * 6)
        self.assertEqual(results, [json.dumps({"n": n}) for n in range(6)])
        self.assertEqual(self.remote.methods().count("initialize"), 6)

    def test_a_session_that_never_lasts_is_an_error(self):
        entry = self.http(intercept=lambda it: it.method == "tools/call" and plain(404, b""))
        self.assertIn("forgotten the session", self.use(entry, "echo")[0])
        self.assertEqual(self.remote.methods().count("tools/call"), 2)

    def test_a_broken_stream_costs_one_call(self):
        cut, hang, echo = self.use(self.http({"timeout": 3000}), "cut", "hang", "echo")
        self.assertIn("closed the connection early", cut)
        self.assertIn("did not answer in time", hang)
        self.assertEqual(echo, '{"n": 2}')
        self.assertIn("notifications/cancelled", self.remote.methods())

    def test_a_signal_cancels_the_call(self):
        self.serve([call("mcp__s__hang")])
        process = self.start("-p", "go", *flag(s=self.http()))
        wait_until(lambda: "tools/call" in self.remote.methods())
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)
        self.assertEqual(self.remote.methods()[-2:], ["notifications/cancelled", "DELETE"])

    def test_a_redirect_is_followed_within_the_origin(self):
        def redirect(request):
            places = {"/mcp": (307, "/second"), "/second": (308, self.remote.url + "3")}
            status, place = places.get(request.path, (None, None))
            return status and plain(status, b"", f"Location: {place}\r\n")

        self.assertEqual(self.use(self.http(intercept=redirect), "echo"), ['{"n": 0}'])
        self.assertEqual(self.remote.requests[-1].path, "/mcp3")

    def test_a_failure_to_start_gives_its_cause(self):
        elsewhere = self.http()["url"]
        other = self.remote
        for reply, words in [
            (plain(401, b"", "WWW-Authenticate: Bearer\r\n"), "OAuth is not supported"),
            (plain(403, f"{SECRET} is banned".encode()), "HTTP 403 .* is banned"),
            (plain(404, b""), "HTTP 404"),
            (plain(307, b"", f"Location: {elsewhere}\r\n"), "another origin"),
            (plain(307, b"", "Location: /mcp\r\n"), "without end"),
            (plain(200, b"<html>"), "ended early"),
            (plain(200, b"data: [DONE]\n\n"), "ended early"),
            (plain(200, {"id": None, "error": {"code": -32700, "message": "garbled"}}), "garbled"),
            ([CLOSE], "closed the connection early"),
        ]:
            with self.subTest(words):
                headers = {"headers": {"Authorization": f"Bearer {SECRET}"}}
                self.assert_skipped(self.http(headers, intercept=lambda _, it=reply: it), words)
                self.assertNotIn(SECRET, self.err)
        self.assertEqual(other.requests, [])


class RealServers(McpCase):
    @needs("git")
    @needs_peer("mcp-server-git")
    def test_git(self):
        self.make_repository()
        self.write("new.txt", "")
        place = {"repo_path": str(self.project)}
        pairs = [("mcp__git__git_status", place), ("mcp__git__git_add", {**place, "files": ["."]})]
        args = flag(git={"command": str(PEERS / "mcp-server-git")})

        status, add = self.results(pairs, *args)
        self.assertIn("new.txt", status)
        self.assertIn("permission denied", add)
        self.results(pairs, *args, "--allowedTools", "mcp__git__git_add")
        self.assertEqual(self.shell("git status --short"), "A  new.txt\n")

    @needs_peer("mcp-server-time")
    def test_time(self):
        pairs = [("mcp__time__get_current_time", {"timezone": zone}) for zone in ["UTC", "Mars"]]
        now, wrong = self.results(pairs, *flag(time={"command": str(PEERS / "mcp-server-time")}))
        self.assertEqual(json.loads(now)["timezone"], "UTC")
        self.assertRegex(wrong, "^Error: .*Mars")

    @needs_peer("mcp")
    def test_http_with_the_sdk(self):
        port = free_port()
        self.peer([PEERS / "python", TESTS / "mcp_sdk.py", str(port)], port)
        pairs = [
            ("mcp__s__mirror", {"point": {"x": 1, "y": 2}}),
            ("mcp__s__words", {"text": "a b"}),
            ("mcp__s__picture", {}),
        ]
        args = flag(s={"type": "http", "url": f"http://127.0.0.1:{port}/mcp/"})
        point, words, _ = self.results(pairs, *args, "--allowedTools", "mcp__s")
        self.assertEqual((json.loads(point), words), ({"x": 2, "y": 1}, "a\nb"))

        request = self.server.requests[-1]
        self.assertEqual(request.last[1]["image_url"]["url"], "data:image/gif;base64,R0lGODlh")
        self.assertIn("Points are in metres.", request.system)
        self.assertNotIn("$", json.dumps(request.tools["mcp__s__mirror"]))
