"""Reaching a lab that runs in another process."""

import json
from pathlib import Path

import httpx

from remediator.lab.directory import LabDirectory
from remediator.lab.errors import BadRequest, LabError


def inject_into(directory: Path, node: str, fault: str, gpu: int | None, fixed_by: str | None) -> str:
    """Returns the lab's description of the fault."""
    order = {"node": node, "fault": fault, "gpu": gpu, "fixedBy": fixed_by}
    url = LabDirectory(directory).control_url()
    try:
        reply = httpx.post(url, content=json.dumps(order), timeout=30, trust_env=False)
    except httpx.HTTPError as error:
        raise LabError(f"the lab in {directory} does not answer: {error}") from error
    if not reply.is_success:
        raise (BadRequest if reply.status_code == httpx.codes.BAD_REQUEST else LabError)(reply.text)
    return reply.text
