"""`course`: hand out, check and grade coursework."""

from argparse import Namespace
from pathlib import Path

from scratchlm import course
from scratchlm.cli.options import add_encoding, add_json
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath, OutputFolder, OutputPath
from scratchlm.cli.printing import print_json, print_result


def add_course(parser: Parser) -> None:
    parser.add_commands(
        {
            "list": ("name the assignments and their exercises", _add_list),
            "init": ("write an assignment's starter file", _add_init),
            "check": ("mark one submission, and explain its mistakes", _add_check),
            "grade": ("mark a folder of submissions", _add_grade),
            "gradescope": ("write an autograder for Gradescope", _add_gradescope),
        }
    )


def _add_assignment(parser: Parser) -> None:
    parser.add_argument(
        "assignment",
        type=InputPath,
        metavar="ASSIGNMENT",
        help="a name from course list, or a settings file",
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
    parser.set_defaults(run=_init)


def _init(args: Namespace) -> None:
    options = {"notebook": args.notebook, "encoding": args.encoding}
    path = course.write_handout(args.assignment, args.folder, **options)
    print_result({"output": str(path)}, args.json)


def _add_check(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "files",
        type=InputPath,
        metavar="FILE",
        nargs="+",
        help="a .py or .ipynb, and a model if one is asked for",
    )
    parser.set_defaults(run=_check)


def _check(args: Namespace) -> None:
    report = course.check_submission(args.assignment, *args.files, encoding=args.encoding)
    if args.json:
        print_json(report.to_json())
    else:
        print(report)


def _add_grade(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "folder", type=InputPath, metavar="DIR", help="holds a file or a folder for each student"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=OutputFolder.holding("grades.csv", "summary.txt", "leaderboard.csv"),
        metavar="OUT",
        default="grades",
        help="a folder (default: grades)",
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="submissions at once (default: cores, up to 8)"
    )
    parser.add_argument(
        "--user", type=str, metavar="NAME", help="as root, run students' code as this user"
    )
    parser.set_defaults(run=_grade)


def _grade(args: Namespace) -> None:
    from scratchlm.course.grading.report import printable
    from scratchlm.course.platforms.classroom import common_mistakes, summarize

    options = {"threads": args.threads, "user": args.user, "encoding": args.encoding}
    reports = course.grade_class(args.assignment, args.folder, args.output, **options)
    if args.json:
        scores = {printable(name): report.score for name, report in reports.items()}
        print_json({"output": args.output, "scores": scores, "mistakes": common_mistakes(reports)})
    else:
        print(summarize(reports))
        print(f"\nThe marks are in {Path(args.output, 'grades.csv')}, with feedback beside it.")


def _add_gradescope(parser: Parser) -> None:
    _add_assignment(parser)
    parser.add_argument(
        "-o", "--output", type=OutputPath, metavar="ZIP", required=True, help="the file to write"
    )
    parser.set_defaults(run=_gradescope)


def _gradescope(args: Namespace) -> None:
    course.write_bundle(args.assignment, args.output, encoding=args.encoding)
    print_result({"output": args.output}, args.json)
