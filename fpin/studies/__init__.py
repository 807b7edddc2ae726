"""Many runs at once: comparisons and audits. Each ends in a plot."""

from fpin_core.base.extras import require

require("plots")
