"""An older name of the base of all targets."""

from evald.targets.base import Target

TargetConfig = Target
