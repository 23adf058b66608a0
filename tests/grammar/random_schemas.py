"""Seeded random schemas, each with a way to draw documents that are meant to meet it.

Nothing here knows how the matcher works, and `jsonschema` has the last word on every document.
"""

import copy
import math
import uuid

NAMES = ["id", "name", "names", "a", "", "first name", "größe", "名前", 'q"&x', "a/b", "\\n", "😊"]
CHARS = 'abcxyzABC 019_-.,:{}[]"\\/&<\n\t\x00\x7féß中文\u2028😀'
SCALARS = [
    None,
    True,
    False,
    0,
    -1,
    17,
    2.5,
    -0.001,
    1e-05,
    1.5e300,
    2**63,
    "",
    "on",
    "only",
    "é😀",
]

PATTERNS = {
    r"^[a-z]+$": ["a", "kimi", "constrained"],
    r"^\d{3}-\d{4}$": ["555-0199"],
    r"^(foo|ba[rz])(\.\w+?)*$": ["foo", "bar.x_1.y"],
    r"^#[0-9a-fA-F]{6}$": ["#00ffAA"],
    r"^[^<>]{1,40}$": ['a "b"\n', "中文 😀"],
    r"^\S+( \S+)?$": ["né", "two words"],
    r"^(ab)*$": ["", "abab", "ababab"],
    r"^[\u4e00-\u9fff]{2,4}$": ["中文", "月之暗面"],
    r"^.{2,}$": ["\t😀", "long enough"],
    r"^v\d+(?:\.\d+){0,2}": ["v1", "v2.10.3-rc"],
    r"[A-Z]": ["Q", "has One"],
    r"^\D*$|^0$": ["0", "é!"],
    r"(ing|s)$": ["masking", "s"],
    r"^[\s\S]\W$": ["\n!", "é—"],
}
FORMATS = {
    "date": ["2024-02-29", "1999-12-31"],
    "date-time": ["2026-01-05T23:59:00Z", "2000-02-29T01:02:03.456+08:00"],
    "time": ["08:30:00-05:00"],
    "uuid": [str(uuid.UUID(int=2**127 + 12345))],
    "ipv4": ["192.0.2.255"],
    "ipv6": ["2001:db8::1", "::"],
    "email": ["a.b+c@example.com"],
}


class Generator:
    """Each method that makes a schema gives (schema, draw), where draw() makes a document."""

    def __init__(self, random):
        self.random = random
        self.definitions = {}

    def root(self):
        schema, draw = self.object(3) if self.chance(0.8) else self.schema(3)
        if self.definitions:
            schema = {**schema, "$defs": self.definitions}
        return schema, draw

    def chance(self, probability):
        return self.random.random() < probability

    def schema(self, depth):
        makers = [self.string, self.string, self.number, self.integer, self.enum, self.simple]
        if depth > 0 and self.chance(0.5):
            makers = [self.object, self.array, self.union, self.reference, self.tree, self.mixed]
            return self.random.choice(makers)(depth - 1)
        return self.random.choice(makers)()

    def text(self, least=0, most=8):
        return "".join(self.random.choices(CHARS, k=self.random.randint(least, most)))

    def anything(self):
        value = self.random.choice(SCALARS)
        return self.random.choice([value, value, [value, []], {self.text(): value}])

    def simple(self):
        values = {"null": None, "boolean": self.chance(0.5), "string": "s", "integer": 3}
        types = self.random.sample(list(values), self.random.randint(0, 3))
        if not types:
            return {"description": "anything"}, self.anything
        return {"type": types}, lambda: values[self.random.choice(types)]

    def enum(self):
        values = [self.anything() for _ in range(self.random.randint(1, 5))]
        schema = {"const": values[0]} if len(values) == 1 else {"enum": values}
        return schema, lambda: copy.deepcopy(self.random.choice(values))

    def string(self):
        schema = {"type": "string"}
        if self.chance(0.55):
            keyword, table = ("pattern", PATTERNS) if self.chance(0.75) else ("format", FORMATS)
            schema[keyword] = self.random.choice(list(table))
            samples = table[schema[keyword]]
            size = len(self.random.choice(samples))
            least, most = max(size - self.random.randint(0, 2), 0), size + self.random.randint(0, 3)
        else:
            least = self.random.randint(0, 6)
            most = least + self.random.randint(0, 20)
            samples = [self.text(least, most) for _ in range(3)]
        schema |= self.some(minLength=least, maxLength=most)
        fitting = [sample for sample in samples if least <= len(sample) <= most]
        return schema, lambda: self.random.choice(fitting)

    def some(self, **keywords):
        return {key: value for key, value in keywords.items() if self.chance(0.5)}

    def bounds(self, low, high):
        return self.some(
            **{
                self.random.choice(["minimum", "minimum", "exclusiveMinimum"]): low,
                self.random.choice(["maximum", "maximum", "exclusiveMaximum"]): high,
            }
        )

    def integer(self):
        scale = 10 ** self.random.choice([1, 2, 3, 9, 18, 25])
        step = self.random.choice([1, 1, 1, 5, 7])
        low = self.random.randint(-scale, scale)
        high = low + step + 1 + self.random.randint(0, scale)
        schema = {"type": "integer"} | self.bounds(low, high)
        if step > 1:
            schema["multipleOf"] = step
        return schema, lambda: self.random.randint(low, high) // step * step

    def number(self):
        scale = 10.0 ** self.random.choice([-300, -7, -1, 0, 0, 2, 17, 60])
        low = round(self.random.uniform(-9, 9), self.random.choice([0, 1, 16])) * scale
        high = low + self.random.choice([1e-9, 0.5, 20]) * scale

        def draw():
            inside = self.random.uniform(low, high)
            return self.random.choice([low, high, math.nextafter(low, high), inside, round(inside)])

        return {"type": "number"} | self.bounds(low, high), draw

    def array(self, depth):
        first = [self.schema(0) for _ in range(self.random.choice([0, 0, 0, 2]))]
        item, draw_item = self.schema(depth)
        least = self.random.randint(0, 2)
        most = least + self.random.randint(0, 2)
        schema = {"type": "array", "items": item} | self.some(minItems=least, maxItems=most)
        if first:
            schema["prefixItems"] = [part for part, _ in first]
        draws = [draw for _, draw in first] + [draw_item] * most
        return schema, lambda: [draw() for draw in draws[: self.random.randint(least, most)]]

    def object(self, depth):
        names = self.random.sample(NAMES, self.random.randint(0, 4))
        properties = {name: self.schema(depth) for name in names}
        required = [name for name in names if self.chance(0.6)]
        schema = {"type": "object", "properties": {k: part for k, (part, _) in properties.items()}}
        draw_other = None
        if self.chance(0.5):
            schema["additionalProperties"] = False
        elif self.chance(0.4):
            schema["additionalProperties"], draw_other = self.schema(0)
        else:
            draw_other = self.anything
        if draw_other and self.chance(0.2):
            required.append("undeclared")
            properties["undeclared"] = None, draw_other
        schema["required"] = required
        if self.chance(0.15):
            schema |= self.some(minProperties=len(names), maxProperties=len(names) + 1)

        def draw():
            chosen = [name for name in properties if name in required or self.chance(0.6)]
            members = [(name, properties[name][1]()) for name in chosen]
            while draw_other and self.chance(0.3):
                members.append(("x" + self.text(), draw_other()))
            self.random.shuffle(members)
            return dict(members)

        return schema, draw

    def union(self, depth):
        if self.chance(0.7):
            keyword, branches = "anyOf", [self.schema(depth) for _ in range(3)]
        else:
            keyword, branches = "oneOf", [self.variant(kind, depth) for kind in ("cat", "catfish")]
        return {keyword: [part for part, _ in branches]}, lambda: self.random.choice(branches)[1]()

    def variant(self, kind, depth):
        schema, draw = self.object(depth)
        schema["properties"]["kind"] = {"const": kind}
        schema["required"] = [*schema["required"], "kind"]
        schema.pop("maxProperties", None)
        return schema, lambda: draw() | {"kind": kind}

    def define(self, schema):
        name = f"d{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}

    def reference(self, depth):
        schema, draw = self.schema(depth)
        return self.define(schema), draw

    def mixed(self, depth):
        """One schema's keywords, some of them moved behind $ref, allOf or anyOf."""
        schema, draw = self.random.choice([self.string, self.number, lambda: self.object(depth)])()
        together = ("properties", "additionalProperties")
        moved = {k: schema.pop(k) for k in list(schema) if k not in together and self.chance(0.6)}
        wrappers = [self.define(moved), {"allOf": [moved, True]}, {"anyOf": [False, moved]}]
        return schema | self.random.choice(wrappers), draw

    def tree(self, _depth):
        leaf, draw_leaf = self.schema(0)
        node = {"type": "object", "required": ["value", "next"], "additionalProperties": False}
        reference = self.define(node)
        children = {"type": "array", "items": reference, "maxItems": 1}
        node["properties"] = {
            "value": leaf,
            "next": {"anyOf": [reference, children, {"enum": [0]}]},
        }

        def draw():
            following = self.random.choice([draw, lambda: [draw()], list, int, int])
            return {"next": following(), "value": draw_leaf()}

        return reference, draw

    def mutate(self, value):
        """A document much like `value`, which is likely to be just invalid."""
        if isinstance(value, dict | list) and value:
            value = copy.copy(value)
            key = self.random.choice(list(value) if isinstance(value, dict) else range(len(value)))
            if self.chance(0.25):
                del value[key]
            else:
                value[key] = self.mutate(value[key])
            return value
        if isinstance(value, str):
            return self.random.choice([value[1:], value + self.text(1, 2)])
        if isinstance(value, float):
            return math.nextafter(value, self.random.choice([-math.inf, math.inf]))
        return value + self.random.choice([-1, 1]) if type(value) is int else self.anything()
