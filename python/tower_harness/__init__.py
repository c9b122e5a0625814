"""Reliable tool calls for AI agents: never twice, never dropped, never unasked."""

from ._approvals import Approvals, Request
from ._context import progress
from ._errors import (
    ApprovalError,
    ApprovalPending,
    Failure,
    InDoubt,
    InputRequired,
    PolicyError,
    Rejected,
    Reported,
    ResultUnavailable,
    StoreError,
    ToolError,
    Unavailable,
    only_request,
)
from ._harness import Harness, ToolDefinition
from ._outcome import Outcome
from ._run import ReportedCall, Run, RunReport

__all__ = [
    "ApprovalError",
    "ApprovalPending",
    "Approvals",
    "Failure",
    "Harness",
    "InDoubt",
    "InputRequired",
    "Outcome",
    "PolicyError",
    "Rejected",
    "Reported",
    "ReportedCall",
    "Request",
    "ResultUnavailable",
    "Run",
    "RunReport",
    "StoreError",
    "ToolDefinition",
    "ToolError",
    "Unavailable",
    "only_request",
    "progress",
]
