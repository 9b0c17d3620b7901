"""How many wrong solutions lose marks: mutate each built-in key, and mark every mutant.

    python benchmarks/course_mutants.py [SEEDS]

A mutant has one small edit: another operator, constant, variable or method, a dropped operand,
argument or statement, or a loop that ends early. It survives if it earns full marks on the inputs
of any one seed. Every survivor is printed under its reason, which REASONS gives.
"""

import ast
import copy
import re
import sys
import warnings
from collections import defaultdict

from scratchlm.course.assignments.assignment import BUILT_IN, built_in, model_solution
from scratchlm.course.assignments.cases import Tolerances, draw_cases, passes
from scratchlm.course.assignments.exercise import signatures

REASONS = {
    "Another name for the same value, size or keys": [
        r"^backoff_prob: (if word in seen|alpha = .*map\(lower, own\))",
        r"^log_softmax_backward: .*exp\(cache\)",
        r"^analogy: .*for word in unit",
        r"^(nll_\w+|decoder_loss|rnn_backward): .*len\((log_probs|mask|W_ih)\)",
        r"^rnn_backward: dh, db = \(np.zeros_like\(hs\[-?1\]",
        r"^skipgram_backward: dW_in, dW_out = \(np.zeros_like\((\w+)\), np.zeros_like\(\1\)",
        r"^(\w*attention_\w+|decode_step): .*(k\.shape\[|past_values\.shape|angles\(k,)",
        r"^layer_norm_backward: rows = .*normalized\.ndim",
    ],
    "Another spelling of the same operation": [
        r"zip\((params, grads|\['<s>', \*sentence\], \[\*sentence, '</s>'\])(, strict=\w+)?\)\]$",
        r"^((split|join)_heads: .*, -2\)|rows: .*\(-2, )",
        r"^dropout_forward: .* > p$",  # A random number is never exactly p.
        r"^group_advantages: .*centered.std",
        r"for x in \[\*\(q, k, v\)\]\[:\d+\]",
        r"^angles: steps, size = x.shape\[2:\]",
        r"^decode_step: .*\[:, -1\]",
        r"^decoder_loss: .*targets\[..., None\]\)",
        r"^clip_gradients: .*norm >= max_norm",
        r"^learn_merges: .*default=-?1\) < 2",
        r"^kneser_ney_prob: continuations = .*count >(= 0| -1)",
    ],
    "The same numbers in another type": [
        r"^rnn_forward: return \((hs\[1:\], \(xs, np.stack\(hs\)|np.stack\(hs\[1:\]\), \(xs, hs),",
        r"^sample_with_temperature: return \(probs, \(np.cumsum\(probs\) > u\).argmax",
        r"^causal_attention_forward: visible = np.tri\(q.shape\[2\]\)$",
        r"^learn_merges: words = \[\(word.encode",
    ],
    "The changed value is never read": [
        r"^(tanh|sigmoid)_forward: return \(y, \(y, y\)\)",
        r"^rnn_backward: dxs, .*ones_like\(xs\)",
        r"^kneser_ney_prob: continuations = .*counts.items\(\)\]\[1:\]",  # It is a unigram.
        r"^dropout_forward: .*\(kept, p, (p|kept)\)",
        r"^masked_loss_forward: .*np.roll\(\w+, -1\)",  # Only the last column differs.
    ],
}

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.MatMult: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
ALIKE = [("sum", "mean"), ("max", "min"), ("sin", "cos"), ("exp", "log"), ("tanh", "sinh")]
ALIKE += [("zeros", "ones"), ("zeros_like", "ones_like"), ("argmax", "argmin")]
SWAPS = dict(ALIKE) | {second: first for first, second in ALIKE}
LOOP_ENDS = ["1:", ":-1", ":3", ":5", ":10"]


def changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def edits(node, variables):
    """Each node that may stand in this one's place."""
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (changed(node, op=op()) for op in OPERATORS.get(type(node.op), []))
    match node:
        case ast.BinOp(left=left, right=right):
            yield from (left, right)
        case ast.BoolOp(values=values):
            yield from values
        case ast.UnaryOp(operand=operand) | ast.Attribute(value=operand, attr="T"):
            yield operand
        case ast.Compare(ops=[op]):
            yield from (changed(node, ops=[other()]) for other in OPERATORS[type(op)])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=float(value)):
            yield from (ast.Constant(value * 1.1), ast.Constant(0.0 if value else 1.0))
        case ast.Name(id=name, ctx=ast.Load()) if name in variables:
            at = variables.index(name)
            yield from (changed(node, id=other) for other in variables[max(at - 1, 0) : at + 2])
        case ast.Name(id=name) if name in ("max", "min"):
            yield changed(node, id=SWAPS[name])
        case ast.Attribute(attr=name) if name in SWAPS:
            yield changed(node, attr=SWAPS[name])
        case ast.Call(args=arguments, keywords=keywords):
            yield from arguments[:1] * (len(arguments) == 1)
            for keyword in keywords:
                yield changed(node, keywords=[other for other in keywords if other is not keyword])
        case ast.AugAssign(target=target, value=value):
            yield from (ast.Assign([target], value, lineno=0), ast.Pass())
        case ast.Expr(value=ast.Call()) | ast.Delete() | ast.Break():
            yield ast.Pass()
        case ast.If() | ast.IfExp():
            yield from (changed(node, test=ast.Constant(truth)) for truth in (True, False))
        case ast.For(iter=items) | ast.comprehension(iter=items):
            for end in LOOP_ENDS:
                yield changed(node, iter=ast.parse(f"[*{ast.unparse(items)}][{end}]").body[0].value)


def places(node):
    """Each node of a body, with a function that puts another in its place."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns") or isinstance(value, ast.arguments):
            continue
        holder, keys = (
            (value, range(len(value))) if isinstance(value, list) else (vars(node), [field])
        )
        for key in keys:
            if isinstance(child := holder[key], ast.AST):
                yield child, lambda new, holder=holder, key=key: holder.__setitem__(key, new)
                yield from places(child)


def mutants(function):
    """The source of each different mutant, and the line in which it differs."""
    if ast.get_docstring(function):
        del function.body[0]
    names = [
        node.id
        for node in ast.walk(function)
        if isinstance(getattr(node, "ctx", 0), ast.Store) and isinstance(node, ast.Name)
    ]
    variables = list(dict.fromkeys([argument.arg for argument in function.args.args] + names))
    original, found = ast.unparse(function), {}
    for node, put in list(places(function)):
        for edit in edits(node, variables):
            put(edit)
            if (source := ast.unparse(function)) != original:
                lines = zip(source.splitlines(), original.splitlines(), strict=False)
                found[source] = next(new.strip() for new, old in lines if new != old)
        put(node)
    return found


def names_used(name, functions):
    """This function's name, and those of the key's functions that it calls at any depth."""
    called = {node.id for node in ast.walk(functions[name]) if isinstance(node, ast.Name)}
    return {name}.union(*(names_used(other, functions) for other in called & {*functions} - {name}))


def earns_everything(exercise, namespace, cases, tolerances):
    forward, *backward = (namespace[signature.name] for signature in signatures(exercise))
    versions = [forward, (forward, *backward)] if backward else [forward]
    return all(passes(exercise, v, case, tolerances) for case in cases for v in versions)


def survivors(assignment, seeds):
    """The number of mutants, and the survivors as "function: edited line"."""
    key, count, found = model_solution(assignment), 0, []
    functions = {n.name: n for n in ast.parse(key).body if isinstance(n, ast.FunctionDef)}
    tests = defaultdict(lambda: defaultdict(list))
    for exercise in built_in(assignment):
        used = set().union(*(names_used(s.name, functions) for s in signatures(exercise)))
        for seed in seeds:
            cases = draw_cases(exercise, seed)
            for name in used:
                tests[name][seed].append((exercise, cases, Tolerances.of(exercise, cases)))
    for name, function in functions.items():
        exec(key, namespace := {})
        for source, line in mutants(function).items():
            count += 1
            exec(source, namespace)
            if any(
                all(earns_everything(exercise, namespace, *rest) for exercise, *rest in of_seed)
                for of_seed in tests[name].values()
            ):
                found.append(f"{name}: {line}")
    return count, found


def main(seeds):
    warnings.simplefilter("ignore", SyntaxWarning)
    print(
        "| Assignment | Mutants | Lose marks on every seed | Survive |\n| --- | --- | --- | --- |"
    )
    by_reason = defaultdict(list)
    for assignment in BUILT_IN:
        count, found = survivors(assignment, seeds)
        print(f"| `{assignment}` | {count} | {1 - len(found) / count:.1%} | {len(found)} |")
        for survivor in found:
            reasons = (
                r
                for r, patterns in REASONS.items()
                if any(re.search(p, survivor) for p in patterns)
            )
            by_reason[next(reasons, "Not explained")].append(survivor)
    for reason, found in by_reason.items():
        print(f"\n{reason} ({len(found)})", *found, sep="\n    ")


if __name__ == "__main__":
    main(range(int(sys.argv[1]) if len(sys.argv) > 1 else 5))
