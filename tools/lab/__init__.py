"""Real clouds on one machine, for the demo and the tests.

    with lab.Lab() as owner:
        ovn = cloud.Cloud(owner, spec.Spec()).boot()
        site = sites.build(ovn, "east", ["10.1.0.0/24"], ovn.chassis[0])

It uses the standard library only. See docs/development.rst.
"""
