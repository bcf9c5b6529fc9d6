"""--json-schema."""

import json
import re

from harness import Case
from server import call, calls, say

BUG = {
    "type": "object",
    "properties": {
        "line": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9},
        "level": {"enum": ["low", {"a": 1, "b": [2]}]},
        "note": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
        "kind": {"const": 1},
        "pair": {"type": ["array", "null"], "prefixItems": [{"type": "boolean"}], "items": False},
        "parts": {"type": "array", "items": {"$ref": "#/$defs/Bug"}, "minItems": 1},
        "counts": {"additionalProperties": {"oneOf": [{"type": "number"}, {"type": "integer"}]}},
    },
    "required": ["note"],
    "additionalProperties": False,
}
SCHEMA = {"$defs": {"Bug": BUG}, "$ref": "#/$defs/Bug"}


def flag(schema):
    return "--json-schema=" + json.dumps(schema)


def answer(value):
    return calls(("StructuredOutput", value))


class Typed(Case):
    def test_a_valid_answer_ends_the_run(self):
        value = {
            "note": "éé",
            "line": 9.0,
            "level": {"b": [2.0], "a": 1},
            "pair": [True],
            "parts": [{"note": None}],
            "counts": {"x": 0.5},
            "kind": 1,
        }
        self.assertEqual(
            json.loads(self.mote("-p", "go", flag(SCHEMA), script=[answer(value)])), value
        )
        self.assertEqual(
            self.server.requests[0].tools["StructuredOutput"]["parameters"],
            {
                **BUG,
                "properties": {
                    **BUG["properties"],
                    "parts": {"type": "array", "items": {}, "minItems": 1},
                },
            },
        )
        self.assertEqual(self.err, "")
        for shape in ["json", "stream-json"]:
            out = self.mote(
                "-p", "go", flag(SCHEMA), f"--output-format={shape}", script=[answer(value)]
            )
            self.assertEqual(json.loads(out.splitlines()[-1])["structured_output"], value)

    def test_a_mismatch_goes_back_with_its_path(self):
        for wrong, words in [
            ({"line": 0}, r"\$.line .*exclusiveMinimum"),
            ({"line": 10}, r"\$.line .*maximum"),
            ({"line": 1.5}, r"\$.line .*integer"),
            ({"line": "1"}, r"\$.line .*integer"),
            ({"level": "Low"}, r"\$.level .*enum"),
            ({"note": "abc"}, r"\$.note .*maxLength"),
            ({"kind": True}, r"\$.kind .*const"),
            ({"pair": [True, 1]}, r"\$.pair\[1\] is not allowed"),
            ({"parts": []}, r"\$.parts .*minItems"),
            ({"parts": [{"note": ""}, {}]}, r"\$.parts\[1\].note is required"),
            ({"counts": {"x": 1}}, r"\$.counts.x matches 2"),
            ({"other": None}, r"\$.other is not allowed"),
        ]:
            script = [answer({"note": "", **wrong}), answer({"note": None})]
            self.assertEqual(self.mote("-p", "go", flag(SCHEMA), script=script), '{"note":null}\n')
            self.assertRegex(self.server.requests[1].last, words)

    def verdicts(self, part, good, bad):
        """Gives each bad value, and then all the good ones, as a list of items."""
        schema = {"type": "array", "items": part}
        script = [answer({"value": good + bad}), answer({"value": good})]
        self.assertEqual(json.loads(self.mote("-p", "go", flag(schema), script=script)), good)
        faulty = {*map(int, re.findall(r"\$\[(\d+)\]", self.server.requests[1].last))}
        self.assertEqual(faulty, {*range(len(good), len(good + bad))}, part)
        self.assertEqual(self.err, "")

    def test_a_pattern_means_what_it_does_in_javascript(self):
        bad = ["", "1a", "12\n", "12\r", "a\n12", "12\0a", "١٢"]
        self.verdicts({"pattern": r"^\d+$"}, ["12", 5, None], bad)
        self.verdicts({"pattern": r"^[\w-]{2}\b"}, ["a_", "a1 x", "aaé"], ["éé", "abc"])
        self.verdicts({"pattern": r"a\nb|\<я.>"}, ["xa\nbx", "<яé>"], ["ab", "<я\n>", "<Яa>"])

    def test_the_other_constraints(self):
        twins = [[1, 2, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]]
        self.verdicts({"uniqueItems": True}, [[], [1, "1", True], ["a\0b", "a\0c"], "aa"], twins)
        self.verdicts({"uniqueItems": False, "maxItems": 2}, [[1, 1]], [[1, 1, 1]])
        self.verdicts({"multipleOf": 0.01}, [0.07, 19.99, 0, -3, "x"], [0.075])
        self.verdicts({"multipleOf": 2}, [4, 1e300], [3, 10**15 + 1])
        self.verdicts({"not": {"enum": [1, None]}}, [2, "1"], [1, None])
        self.verdicts({"allOf": [{"minimum": 1}, {"maximum": 2}]}, [1, 2], [0, 3])
        self.verdicts({"propertyNames": {"maxLength": 1}}, [{"a": 1}], [{"a": 1, "bc": 2}])
        keyed = {"patternProperties": {"^n": {"type": "number"}}, "additionalProperties": False}
        self.verdicts(keyed, [{"n1": 1}], [{"n1": "a"}, {"m": 1}])
        self.verdicts({"type": "string", "format": "email", "x-order": 1}, ["no address"], [1])

    def test_all_faults_are_told_at_once(self):
        script = [answer({"line": 10.5, "kind": 2, "other": 1}), answer({"note": None})]
        self.mote("-p", "go", flag(SCHEMA), script=script)
        faults = self.server.requests[1].last.splitlines()[1:]
        self.assertEqual(
            [fault.split()[0] for fault in faults],
            ["$.note", "$.line", "$.line", "$.kind", "$.other"],
        )

    def test_no_valid_answer_is_a_failure(self):
        for step in [say("Here is prose."), answer({})]:
            out = self.mote(
                "-p", "go", flag(SCHEMA), "--output-format=json", script=[step] * 5, status=1
            )
            self.assertEqual(json.loads(out)["subtype"], "error_max_structured_output_retries")

    def test_an_answer_that_is_no_object(self):
        script = [call("StructuredOutput", value=[1])]
        self.assertEqual(self.mote("-p", "go", flag({"type": "array"}), script=script), "[1]\n")

    def test_a_schema_that_is_broken_or_empty(self):
        self.fails(2, "--json-schema: line 1", "-p", "go", "--json-schema={x")
        self.fails(2, "#/none", "-p", "go", flag({"items": {"$ref": "#/none"}}))
        self.write("empty.json", "\n")
        for operand in ["{}", "empty.json", ""]:
            self.fails(2, "--json-schema", "-p", "go", f"--json-schema={operand}")
        endless = {"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}
        self.mote("-p", "go", flag(endless), "--max-turns=1", script=[answer({})], status=1)

    def test_the_schema_is_mended_and_the_answer_restored(self):
        words = {"type": "array", "items": {"type": "string"}}
        schema = {
            "properties": {
                "a b": {"type": "array", "items": [{"type": "number"}], "additionalItems": False},
                "inner": {"type": "object", "properties": {"words": words}},
            },
            "anyOf": [{"required": ["inner"]}],
        }

        def reply(request):
            self.sent = request.tools["StructuredOutput"]["parameters"]
            return answer(dict(zip(self.sent["properties"], ["[1]", {"words": '["x"]'}])))

        out = self.mote("-p", "go", flag(schema), script=[reply])
        self.assertEqual(json.loads(out), {"a b": [1], "inner": {"words": ["x"]}})
        (name, pair), _ = self.sent["properties"].items()
        self.assertEqual([" " in name, "anyOf" in self.sent], [False, False])
        self.assertEqual(pair, {"type": "array", "prefixItems": [{"type": "number"}], "items": {}})

    def test_references_survive_the_wrapping(self):
        row = {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/items/properties/a"}}}
        self.mote(
            "-p", "go", flag({"type": "array", "items": row}), script=[answer({"value": "[]"})]
        )
        sent = self.server.requests[0].tools["StructuredOutput"]["parameters"]["properties"]
        self.assertEqual(sent["value"]["items"]["properties"]["b"], {"type": "string"})

    def test_a_deep_answer_to_a_recursive_union_and_a_loop(self):
        nodes = [
            {"properties": {"of": {"items": {"$ref": "#"}}, "is": {"const": n}}} for n in range(12)
        ]
        value = {"is": 0}
        for _ in range(40):
            value = {"of": [value], "is": 11}
        self.mote("-p", "go", flag({"anyOf": nodes}), script=[answer({"value": value})])
        self.mote("-p", "go", flag({"$ref": "#"}), script=[answer({})] * 5, status=1)

    def test_what_can_not_be_checked_is_a_usage_error(self):
        for part, words in [
            ({"MinLength": 3}, "MinLength"),
            ({"not": {"contains": {}}}, "contains"),
            ({"exclusiveMinimum": True}, "exclusiveMinimum"),
            ({"required": "a"}, "required"),
            ({"type": "int"}, "int"),
            ({"pattern": "(?=a)"}, "look-around"),
            ({"patternProperties": {"(": {}}}, "never closed"),
            ({"$ref": "#/default"}, "unevaluatedItems"),
            ("string", "not a schema"),
        ]:
            schema = {"properties": {"a": part}, "default": {"unevaluatedItems": False}}
            self.fails(2, f"--json-schema: .*{words}", "-p", "go", flag(schema))

    def test_a_denied_tool_and_a_later_task(self):
        self.fails(2, "a rule denies", "-p", "go", flag(SCHEMA), "--disallowedTools=*", script=[])
        script = [answer({"note": None}), say("Summary.")]
        lines = self.converse(["go", "/compact"], flag(SCHEMA), script=script)
        results = ["structured_output" in line for line in lines if line["type"] == "result"]
        self.assertEqual(results, [True, False])
