"""RBAC grants a patch whole. These admission policies narrow the account's to the fields that it needs."""

from remediator.clients.kubernetes import Json
from remediator.controller.policy_manifest import deny_unless, policy, resource_rule
from remediator.core.cluster import DOMAIN


def patch_policies(account: str) -> list[Json]:
    def confine(topic: str, resource: str, maps: str, conditions: list[str], message: str) -> list[Json]:
        variables = {name: maps.format(f"dyn({source})") for name, source in (("new", "object"), ("old", "oldObject"))}
        match = {"resourceRules": [resource_rule("", [resource], ["UPDATE"])]}
        rule = deny_unless(" && ".join(conditions), f"the controller changes only {message}")
        return policy(topic, match, variables, [rule], {"controller": f"request.userInfo.username == '{account}'"})

    # A Pod's image can be changed in place, and its labels decide what traffic it gets.
    pod = [
        "object.spec == oldObject.spec",
        *(
            f"object.metadata.?{key} == oldObject.metadata.?{key}"
            for key in ("labels", "ownerReferences", "finalizers")
        ),
        *_same_but(f"key.startsWith('{DOMAIN}/')"),
    ]
    return [
        *confine("pods", "pods", "{}.metadata.?annotations.orValue({{}})", pod, f"a Pod's {DOMAIN} annotations"),
        # A Node's addresses say where the API server sends `kubectl exec`.
        *confine("node-status", "nodes/status", "{}.status", _same_but("key == 'conditions'"), "a Node's conditions"),
    ]


def _same_but(exception: str) -> list[str]:
    return [
        f"variables.{one}.all(key, {exception} || variables.{other}[?key] == optional.of(variables.{one}[key]))"
        for one, other in (("new", "old"), ("old", "new"))
    ]
