"""Turning events into ordered transactions: watermarks, sessions and derived items."""

from streamminer.transactions.builder import TransactionBuilder
from streamminer.transactions.enrichment.bins import Bins
from streamminer.transactions.enrichment.fields import add_categories, add_fields
from streamminer.transactions.enrichment.taxonomy import Taxonomy
from streamminer.transactions.group_limit import Retirement
from streamminer.transactions.ordering import EventOrderer, OrderedStep, RejectionCallback
from streamminer.transactions.sessions.sessioniser import (
    ClosedSessions,
    Sessioniser,
    SessioniserFactory,
)
from streamminer.transactions.sessions.table import NEVER, SessionLimits

__all__ = [
    "NEVER",
    "Bins",
    "ClosedSessions",
    "EventOrderer",
    "OrderedStep",
    "RejectionCallback",
    "Retirement",
    "SessionLimits",
    "Sessioniser",
    "SessioniserFactory",
    "Taxonomy",
    "TransactionBuilder",
    "add_categories",
    "add_fields",
]
