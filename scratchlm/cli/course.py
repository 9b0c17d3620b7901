"""`course`: hand out, check and grade coursework."""

from argparse import Namespace
from pathlib import Path

from scratchlm import course
from scratchlm.cli.options import add_encoding, add_json, print_json, print_result
from scratchlm.cli.parser import InputPath, OutputFolder, OutputPath, Parser


def add_course(parser: Parser) -> None:
    parser.add_commands(
        {
            "list": ("name the assignments and their exercises", _add_list),
            "init": ("write an assignment's starter file", _add_init),
            "check": ("mark one submission, and explain its mistakes", _add_check),
            "run": ("train and sample a small model with your own functions", _add_run),
            "grade": ("mark a class, and fill in its gradebook", _add_grade),
            "gradescope": ("write an autograder for Gradescope", _add_gradescope),
        }
    )


def _add_assignment(parser: Parser) -> None:
    parser.add_argument(
        "assignment",
        type=InputPath,
        metavar="ASSIGNMENT",
        help="a name from course list, a settings file, or a self-check",
    )
    add_encoding(parser)
    add_json(parser)


def _add_list(parser: Parser) -> None:
    add_json(parser)
    parser.set_defaults(run=lambda args: print_result(course.list_assignments(), args.json))


def _add_init(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument("folder", type=OutputFolder, metavar="DIR", help="where to put it")
    parser.add_argument("--notebook", action="store_true", help="write a Jupyter notebook")
    parser.add_argument(
        "--self-check",
        action="store_true",
        help="also write the visible tests, without your code, for students to check against",
    )
    parser.set_defaults(run=_init)


def _init(args: Namespace) -> None:
    from scratchlm.course.assignments.handout import self_check_path

    options = {name: vars(args)[name] for name in ("notebook", "self_check", "encoding")}
    path = course.write_handout(args.assignment, args.folder, **options)
    tests = {"self_check": str(self_check_path(path))} if args.self_check else {}
    print_result({"output": str(path), **tests}, args.json)


def _add_check(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "files",
        type=InputPath,
        metavar="FILE",
        nargs="+",
        help="a .py or .ipynb, and a model if one is asked for; or a folder or zip of them",
    )
    parser.add_argument(
        "--only",
        type=str,
        action="append",
        metavar="FUNCTION",
        help="check only this function or exercise, with all details; may be repeated",
    )
    parser.add_argument("--full", action="store_true", help="show every test and failing input")
    parser.set_defaults(run=_check)


def _check(args: Namespace) -> None:
    options = {"only": args.only or (), "encoding": args.encoding}
    report = course.check_submission(args.assignment, *args.files, **options)
    if args.json:
        print_json(report.to_json())
    else:
        print(report if args.full or args.only else report.brief())


def _add_run(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument("file", type=InputPath, metavar="FILE", help="your .py or .ipynb")
    parser.add_argument(
        "--text", type=InputPath, help="text to train on (default: Python's language reference)"
    )
    parser.add_argument("--steps", type=int, metavar="N", help="training steps (default: 300)")
    parser.add_argument("--seed", type=int, metavar="N", default=0, help="(default: 0)")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    options = {name: vars(args)[name] for name in ("text", "steps", "seed", "encoding")}
    results = course.run_submission(args.assignment, args.file, **options)
    if args.json:
        print_json({"results": list(results)})
        return
    for result in results:
        print(*(f"{name}: {value}" for name, value in result.items()), sep="   ", flush=True)


def _add_grade(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "folder",
        type=InputPath,
        metavar="DIR|ZIP",
        help="a download from Canvas, Moodle or Gradescope, or a file or folder for each student",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=OutputFolder.holding("grades.csv", "gradebook.csv", "feedback.zip"),
        metavar="OUT",
        default="grades",
        help="a folder, which keeps the students graded into it before (default: grades)",
    )
    parser.add_argument(
        "--gradebook",
        type=InputPath,
        metavar="CSV",
        help="Canvas's gradebook or Moodle's grading worksheet, to fill in as OUT/gradebook.csv",
    )
    parser.add_argument(
        "--column",
        type=str,
        metavar="NAME",
        help="the gradebook's column to fill (default: the one with the assignment's name)",
    )
    parser.add_argument(
        "--replace", action="store_true", help="also replace marks that this command did not write"
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="submissions at once (default: cores, up to 8)"
    )
    parser.add_argument(
        "--user", type=str, metavar="NAME", help="as root, run students' code as this user"
    )
    parser.add_argument(
        "--unconfined",
        action="store_true",
        help="grade even where the system cannot confine students' code, which can then do "
        "whatever you can",
    )
    parser.set_defaults(run=_grade)


def _grade(args: Namespace) -> None:
    names = ("gradebook", "column", "replace", "threads", "user", "unconfined", "encoding")
    options = {name: vars(args)[name] for name in names}
    grades = course.grade_class(args.assignment, args.folder, args.output, **options)
    if args.json:
        print_json({"output": args.output, **grades.to_json()})
    else:
        table = Path(args.output, "gradebook.csv" if args.gradebook else "grades.csv")
        print(f"{grades}\n\nThe marks are in {table}, with feedback beside it.")


def _add_gradescope(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "-o", "--output", type=OutputPath, metavar="ZIP", required=True, help="the file to write"
    )
    parser.set_defaults(run=_gradescope)


def _gradescope(args: Namespace) -> None:
    course.write_bundle(args.assignment, args.output, encoding=args.encoding)
    print_result({"output": args.output}, args.json)
