from blobtool.check.calls import Rule

RULES: tuple[Rule, ...] = ()
