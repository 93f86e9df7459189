"""pyproject's run config and the reference of keys, both generated from Config: `make keys`."""

from pathlib import Path

from gridids_flwr.config import DEFAULTS, KEYS
from gridids_flwr.files import write_atomically

_TABLE, _REFERENCE = "[tool.flwr.app.config]\n", "## Keys\n"


def run_config() -> str:
    return "".join(f'{key} = ""\n' for key in KEYS)


def reference() -> str:
    lines = ["", "| Key | Default | Meaning | Values | Strategies |", "|---|---|---|---|---|"]
    for key, default in DEFAULTS.items():
        rule = KEYS[key]
        values = (
            ", ".join(f"`{choice}`" for choice in (*rule.choices, *["module:name"] * rule.plugin))
            or rule.within
        )
        shown = "" if default is None else f"`{str(default).lower()}`"
        meaning = rule.help.replace("<", "\\<")
        lines.append(
            f"| `{key}` | {shown} | {meaning} | {values} | {', '.join(rule.strategies) or 'all'} |"
        )
    return "\n".join(lines) + "\n"


def generated(root: Path) -> dict[Path, str]:
    """Each file's text, with everything after its marker made anew."""
    parts = {
        root / "pyproject.toml": (_TABLE, run_config()),
        root / "docs/keys.md": (_REFERENCE, reference()),
    }
    return {
        path: path.read_text().partition(marker)[0] + marker + text
        for path, (marker, text) in parts.items()
    }


if __name__ == "__main__":
    for path, text in generated(Path()).items():
        write_atomically(path, text)
