"""One module for each feature, and the one list of them."""

from joblane.core.feature import Features
from joblane.features import (
    chains,
    channels,
    context,
    groups,
    handoff,
    limits,
    middleware,
    once,
    schedules,
    standins,
    tracing,
    tracking,
    triggers,
)

#: A run is admitted from the top down, and its end is passed on from the bottom up.
FEATURES = Features(
    [
        triggers.Triggers,
        standins.StandIn,
        limits.Siding,
        once.Once,
        handoff.HandOff,
        schedules.Turn,
        limits.Slot,
        groups.Member,
        tracking.Tracking,
        chains.Chain,
        channels.Events,
        tracing.Tracing,
        middleware.Middleware,
    ],
    context.RunContext,
)
