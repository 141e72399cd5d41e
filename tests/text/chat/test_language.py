"""Each construct of the language gives what jinja2 gives, configured as transformers configures it."""

import json
import random

import jinja2.ext
import jinja2.sandbox
import pytest

VARIABLES = {
    "s": "  Hello, wörld 鬱🦩\n",
    "e": "",
    "n": None,
    "xs": [3, 1, 2, 1],
    "words": ["b", "A", "a", "C"],
    "d": {"z": 1, "a": [1.0, None, True], "items": "key", "pop": 2, "q": 'it\'s "x" <&>\x01\x7f\u2028\u00a0'},
    "people": [{"name": "Bo", "age": 3, "pet": {"kind": "cat"}}, {"name": "al", "age": 30}, {"name": "Cy", "age": 3}],
    "floats": [0.1, 1e15, 1e16, 1.5e-4, 1e-5, -0.0, 123456789.125, 2.5e300, 100.0],
    "big": [2**64 - 1, -(2**63)],
    "wide": {f"k{i}": i for i in range(20)},
}

# One a line. Each is printed inside a list, so that its type shows.
EXPRESSIONS = r"""
s, n, xs, d, floats, big, missing, (1,), (), {1: 2, 'a': (3, 4)}, true, False, none, None
'a' "b" 'c', '\n\t\\\'\x41\u00e9\U0001F9A9\101\q', 1_000, 1.5e3, 2E-2, [[1, 2]].0.1, {'a': {'b': 1}}
1 + 2 * 3, 7 // 2, -7 // 2, 7 % -3, -7.5 // 2, 7.5 % -2, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -xs[0] ** 2, 6 / 3, true + 1
1 + 2 ~ 3 if false else 1 ~ 2 * 3, 'ab' * 2, 2 * [1], 'a' * -1, xs + [0], (1,) + (2,), n ~ missing ~ 1.0, -0.0, +1
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0 == true, 'a' <= 'b', [1, 2] < [1, 3], [1] < [1, 0], [1] == (1,), d == d, n != missing
missing == missing, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, 2 >= 2, 'é' > 'z'
1 in xs, 5 not in xs, 'wö' in s, 'z' in d, 1 in missing, not 1 in xs, '' in e, 'k15' in wide, missing in d
0 or 'x', 1 and [], e or n, not e, 1 if n, 1 if n else 2 if e else 3, missing or missing
xs[1:], xs[:-1], xs[::-1], xs[::2], xs[5:], xs[-9:2], xs[3:0:-2], xs[-1], xs[9], xs['a'], (1, 2, 3)[1:], xs[n:n]
s[2], s[-2], s[9:12], s[::-1], s[-3:], s[5:2], s[99], s[1::3]
d.z, d['z'], d.nothing, d['items'], d.pop, d['pop'], n.a, n['a'], xs.append, wide.k19, s.nothing
d.items is callable, wide['items'] is defined, s.title is defined, s.zfill is defined, xs.count is defined
d.get('z'), d.get('y'), d.get('y', 4), d.get('y', missing), d.keys()|list, d.values()|list, d.items()|list, d.copy()
xs.count(1), xs.index(2), xs.copy(), d.items()|length, d.keys()|first, d.values()|last
s.strip(), s.lstrip(), s.rstrip('\n🦩'), 'xyax'.strip('yx'), '\u00a0\x1fa\u3000'.strip(), e.strip(), s.strip(none)
s.split(), s.split(','), s.split(none, 1), s.rsplit(none, 1), 'a,b,,c'.rsplit(',', 2), e.split(), e.split(',')
'a  b c '.split(maxsplit=1), ' a b'.rsplit(none, 0), 'aaa'.split('aa'), 'aaa'.rsplit('aa'), 'a '.split(none, 1)
'a\r\nb\rc\n\nd\u2028e'.splitlines(), 'a\r\nb\n'.splitlines(true), s.partition(','), s.partition('?'), s.rpartition('?')
s.startswith('  H'), s.endswith(('x', '\n')), s.startswith('H', 2), s.removeprefix('  '), s.removesuffix('x')
s.find('鬱'), s.find('l', 5), s.rfind('l'), s.find('?'), s.index('o', -20, 9), s.count('l'), s.count(''), s.rindex('o')
s.upper(), s.lower(), 'straße ﬁn'.upper(), 'ΟΔΟΣ İ'.lower(), 'hELLO wORLD'.capitalize(), "it's a-b c1d ǆ".title()
s.replace('l', 'LL'), s.replace('l', '', 2), 'aé'.replace('', '-'), e.replace('', 'x'), '-'.join(words), ' '.isspace()
'{} {}'.format(1, 'a'), '{1}{0}{{}}{k}'.format(1, 2, k=n), '%s=%d%% %r' % ('a', 2, 'b'), '%s' % xs, '%s'|format(1)
s|trim, n|trim, missing|trim, 'xax'|trim('x'), s|length, d|count, missing|length, n|string, xs|string, missing|string
"it's a-b (cd"|title, s|capitalize, n|upper, s|lower, 12|replace(1, 3), 'aaa'|replace('a', 'b', 2)
missing|default, missing|default(1), n|default(1), n|d(1, true), e|default('x', boolean=true), missing|default(missing)
'a\n\nb\n'|indent, 'a\n\nb'|indent(2, true, true), 'a\r\nb'|indent('> ', first=true), e|indent(first=true)
('<' + '&'|safe + '"')|string ~ '', ('<'|safe|trim + '>') ~ '', ('<'|safe ~ '>'), (d.q|e|e) ~ '', '<'|safe is escaped
d|tojson, d|tojson(indent=2), d|tojson(ensure_ascii=true, sort_keys=true), s|tojson(true), floats|tojson, big|tojson
d|tojson(separators=(',', ':')), [[], {}, [{}]]|tojson(indent=0), {1: (2,), n: 1, 1.5: true}|tojson(indent='\t')
'42'|int, ' -4.7 '|int, 'x'|int, 'x'|int(7), n|int, 3.9|int, true|int, '1e3'|float, 'x'|float, 2|float, -3|abs, -1.5|abs
2.5|round, 2.675|round(2), 3|round, 1.21|round(1, 'ceil'), 1.29|round(1, 'floor')
s|list, d|list, missing|list, d|items|list, missing|items|list, xs|first, xs|last, []|first, s|last, d|first, d|last
xs|reverse|list, s|reverse, xs|join, xs|join(', '), people|join('/', attribute='name'), d|join(1), [n, missing]|join
people|map(attribute='name')|list, people|map(attribute='pet.kind', default='-')|list, words|map('upper')|join
words|map('replace', 'a', 'x')|list, n|map('upper')|list, [[1, 2]]|map(attribute='1')|list, xs|select('odd')|first
xs|select('>', 1)|list, xs|reject('equalto', 1)|list, [0, 1, e]|select|list, xs|select('in', [1, 2])|list
people|selectattr('pet')|list, people|rejectattr('age', 'eq', 3)|list, people|selectattr('pet', 'undefined')|list
words|sort, words|sort(true, true), people|sort(attribute='age', reverse=true), [n, n]|sort, words|unique|list
d|dictsort, {'b': 1, 'A': 2}|dictsort(by='value', reverse=true), {2: 0, 1: 0}|dictsort, xs|unique|list
xs|min, words|max, people|max(attribute='age'), []|max, xs|sum, people|sum('age', 1), [[1], [2]]|sum(start=[])
1 if []|select else 0, 1 if {}.items() else 0, xs|select is sequence, xs|select is iterable, d.items() is sequence
3 is odd, 3 is even, 6 is divisibleby 3, 6 is divisibleby(4), 1 is in xs, 'a' is lower, 'A1' is upper, '1' is lower
n is sameas none, 0 is sameas false, 1 is not lt 2, 1 is ne 2, 2 is ge 2, 1 is defined and 2 is gt 1
range(3)|list, range(1, 9, 3)|list, range(3, -1, -1)|list, range(0)|length, range(5)[1:]|list, dict(a=1), dict(d, z=2)
dict([(1, 2)]), namespace(a=1).a, namespace({'b': 2})['b'], namespace().c, range(*[1, 3])|list, dict(**{'a': 1})
""".strip().splitlines()

TYPE_TESTS = "defined undefined none string mapping boolean integer float number sequence iterable callable true false"

STATEMENTS = [
    "{{ missing }}|{{ n }}|{{ 1, 2 }}|{{ {'a': {'b': 1}} }}|{{ '}}' }}|{ x }|{{ floats }}",
    "{% if n %}a{% elif e %}b{% elif xs %}c{% else %}d{% endif %}{% if n: %}a{% else: %}b{% endif %}",
    "{% for x in xs %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('a', 'b', 'c'), loop.depth, loop['index']] }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ [x, loop.index, loop.last, loop.length] }}{% else %}none{% endfor %}",
    "{% for x in missing %}a{% else %}none{% endfor %}{% for c in 'aé' %}{{ c }},{% endfor %}"
    "{% for k in d %}{{ k }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}"
    "{% for a, (b, c) in [(1, (2, 3))] %}{{ a + b + c }}{% endfor %}",
    "{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in xs %}{% break %}{% else %}else{% endfor %}",
    "{% for x in xs %}{% set outer = loop %}"
    "{% for y in xs if loop.first %}{{ outer.index }}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% set ns = namespace(done=false) %}{% for x in xs if not ns.done %}{{ x }}{% set ns.done = x == 1 %}{% endfor %}",
    "{% set x = 0 %}{% for i in xs %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set a, b = 1, 2 %}{% set a, b = b, a %}{{ a }}{{ b }}",
    "{% set ns = namespace(t='a', l=[]) %}{% set old = ns.t %}{% for x in xs %}{% set ns.t = ns.t + ns.t ~ x %}"
    "{% set ns.l = ns.l + [ns.l] %}{% endfor %}{{ old }}{{ ns.t }}{{ ns.l }}{% set s = s + 'x' %}{{ s }}",
    "{% set x %} a{% set y = 1 %}{{ y }} {% endset %}[{{ x }}{{ y }}]{% set z | trim | upper %} b {% endset %}{{ z }}",
    "{% filter upper | replace('A', 'b') %}a{{ s }}{% endfilter %}"
    "{% with a = 1, s = s[2] %}{{ a }}{{ s }}{% endwith %}{{ a }}",
    "{% macro m(a, b=a ~ '!', c=2) %}{{ [a, b, c] }}"
    "{% endmacro %}{{ m(1) }}{{ m() }}{{ m(1, c=3) }}{{ m(b=1)|length }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(100) }}",
    "{% macro m() %}{{ x }}{{ i }}{% set x = 9 %}{% endmacro %}{% set x = 1 %}"
    "{% for i in xs %}{{ m() }}{% endfor %}{{ x }}",
    "{% macro m(a) %}{{ a }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, k=4) }}{{ m(a=1) }}",
    "{% macro m(a) %}<{{ caller(a + 1) }}>{% endmacro %}{% for x in xs %}"
    "{% call(y) m(x) %}{{ x }}{{ y }}{% endcall %}{% endfor %}",
    "{% set g = xs|select %}{{ g|first }}{{ g|list }}{{ g|list }}",
    "a {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{% if false %}{{ x|unknown }}{% endif %}\r\na\rb{{ 'c\r\nd' }}\n\n",
]

FAILURES = r"""
{{ missing.a }}
{{ missing['a'] }}
{{ missing + 1 }}
{{ missing() }}
{{ missing|tojson }}
{{ missing|int }}
{{ missing in s }}
{{ s + n }}
{{ s + 1 }}
{{ xs + (1,) }}
{{ -s }}
{{ 1 / 0 }}
{{ 1 % 0 }}
{{ 1 < 'a' }}
{{ 1 in n }}
{{ xs in d }}
{{ n[1:] }}
{{ xs[::0] }}
{{ n|length }}
{{ xs|select|length }}
{{ xs|items|list }}
{{ d.items()|tojson }}
{{ xs.append(1) }}
{{ d.update(a=1) }}
{{ s.split('') }}
{{ s.index('?') }}
{{ ','.join(xs) }}
{{ s|trim(unknown=1) }}
{{ s.upper(1) }}
{{ s.__class__.__name__ }}
{{ range(100001) }}
{% for x in n %}{% endfor %}
{% for a, b in xs %}{% endfor %}
{% set a, b = xs %}
{% set d.a = 1 %}
{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}
{% macro m(a) %}{% endmacro %}{{ m(b=2) }}
{% break %}
{% if true %}
{% endif %}
{% for x in xs %}{% endif %}
{{ 1 +
{{ 'a }}
{{ (1 }}
{{ 1 2 }}
{{ }}
{{ $ }}
{{ '\x4' }}
{# a
{% raw %}a
""".strip().splitlines()

ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
    value, ensure_ascii=ensure_ascii, **options
)


@pytest.fixture
def check(render_source):
    def run(source, variables=VARIABLES):
        ours = render_source(source, variables=variables)
        assert ours.text == ENVIRONMENT.from_string(source).render(variables), f"{source!r}: {ours.error}"

    return run


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("expressions", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_expressions(check, expressions):
    check(f"{{{{ [{expressions}] }}}}")


@pytest.mark.parametrize("source", STATEMENTS, ids=range(len(STATEMENTS)))
def test_statements(check, source):
    check(source)


def test_type_tests(check):
    tests = ", ".join(f"x is {name}" for name in TYPE_TESTS.split())
    check(
        f"{{% for x in [missing, n, true, false, 0, 1, 1.0, s, xs, (1,), d, range] %}}{{{{ {tests} }}}}{{% endfor %}}"
    )


@pytest.mark.parametrize("source", FAILURES)
def test_failures(render_source, source):
    with pytest.raises((jinja2.TemplateError, TypeError, ValueError, ArithmeticError, SyntaxError)):
        ENVIRONMENT.from_string(source).render(VARIABLES)
    assert "line 1: " in render_source(source, variables=VARIABLES).error


def test_white_space_control(check):
    rng = random.Random(1)

    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "x", "\u00a0"], k=rng.randrange(4)))

    def tag(opening, inside, closing):
        signs = ["", "", "-", "+"]
        return opening + rng.choice(signs) + inside + rng.choice(signs[: 3 if closing == "}}" else 4]) + closing

    tags = [("{{", " 1 ", "}}"), ("{#", " c ", "#}"), ("{%", " set a = 1 ", "%}")]
    for _ in range(300):
        check("".join(gap() + tag(*rng.choice(tags)) for _ in range(4)) + gap())


def test_numbers_and_characters_print_as_in_python(check):
    rng = random.Random(1)
    numbers = [round(rng.uniform(-9, 9), rng.randrange(18)) * 10.0 ** rng.randint(-25, 25) for _ in range(500)]
    check("{{ x }}{{ x|tojson }}", {"x": numbers})
    characters = [chr(code) for code in [*range(0x530), *range(0x2000, 0x2070), 0xFFFD, 0xFEFF, 0x1F9A9, 0xE0001]]
    check("{{ x }}{{ x|tojson }}{{ x|tojson(true) }}{{ x|map('trim')|list }}", {"x": characters})
    check("{{ x|map('upper')|list }}{{ x|map('lower')|list }}", {"x": characters})
