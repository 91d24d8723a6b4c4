"""The pipeline's sheet of slides, checked before any slow step starts."""

from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.tables import read_sheet
from fateflow.settings.spatial import require_usable_name

REQUIRED, OPTIONAL = ("slide", "path"), ("group",)


def read_slide_sheet(path: Path) -> list[dict[str, Any]]:
    """Each row's `line`, `slide`, `path` and `group`, which is "" for a slide that every fit is mapped onto."""
    sheet = read_sheet(path, REQUIRED + OPTIONAL, name=path.name)
    if missing := [column for column in REQUIRED if column not in sheet]:
        raise InputError(
            f"{path.name} has no column '{missing[0]}' (found: {', '.join(sheet.columns)}). "
            "It needs 'slide' for a name, and 'path' for a Space Ranger folder or an h5ad."
        )
    if sheet.empty:
        raise InputError(f"{path.name} lists no slide. Add a row for each, or leave --slides out.")
    for column in REQUIRED:
        for line in sheet.index[sheet[column] == ""]:
            raise InputError(f"{path.name}, line {line}: '{column}' is empty. Fill it in, or remove the row.")
    sheet = sheet.reindex(columns=REQUIRED + OPTIONAL, fill_value="")
    for line, row in sheet.iterrows():
        require_usable_name(row["slide"], f"{path.name}, line {line}")
        earlier = sheet.loc[: line - 1]
        together = earlier[earlier["group"].isin(["", row["group"]]) | (row["group"] == "")]
        for column in REQUIRED:
            for twin in together.index[together[column] == row[column]]:
                raise InputError(
                    f"{path.name}, lines {twin} and {line}: the same {column} '{row[column]}'. Change one."
                )
    return sheet.reset_index().to_dict("records")
