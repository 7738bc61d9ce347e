import json

from typer.testing import CliRunner

from remediator.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def result_of(*arguments):
    done = run(*arguments, "-o", "json")
    assert done.exit_code == 0, done.stderr
    result = json.loads(done.stdout)
    # --table is checked before the work, against names that must be those of the result.
    tables = [key for key, value in result.items() if isinstance(value, list) and key != "notes"]
    assert refusal_of(*arguments, "--table", "nope").endswith(f"there are: {', '.join(tables)}\n")
    return result


def refusal_of(*arguments, code=2):
    done = run(*arguments)
    assert (done.exit_code, done.stdout) == (code, "")
    return done.stderr


def picked(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]
