"""Reading a generated template as AWS would."""

import re


def of_type(resources, kind):
    return {name: each for name, each in resources.items() if each["Type"] == f"AWS::{kind}"}


def statements(resources, name):
    """Return the statements of a function's, a role's or a policy's own document."""
    own = resources[name]["Properties"]
    holder = own["Policies"][0] if "Policies" in own else own
    return holder.get("PolicyDocument", holder)["Statement"]


def allowed(resources, name, action):
    """Return the resources on which a function, role or policy may take an action."""
    found = [each["Resource"] for each in statements(resources, name) if action in each["Action"]]
    return [one for each in found for one in (each if isinstance(each, list) else [each])]


def arn(name):
    return {"Fn::GetAtt": [name, "Arn"]}


def filled(value, resources):
    """Fill in references with the longest names that AWS could give them."""
    where = "us-gov-east-1:123456789012"

    def named(name, attribute=None):
        kind = resources.get(name, {}).get("Type", "").removeprefix("AWS::")
        if kind == "SQS::Queue":
            url = "https://sqs.cn-northwest-1.amazonaws.com.cn/123456789012/"
            start = {"Arn": f"arn:aws-us-gov:sqs:{where}:", "QueueName": "", None: url}
            return start[attribute] + "q" * 80
        if kind:
            return f"arn:aws-us-gov:dynamodb:{where}:table/" * bool(attribute) + "r" * 64
        return "s" * {"AWS::StackName": 128, "AWS::StackId": 230}.get(name, 16)

    match value:
        case {"Ref": name}:
            return named(name)
        case {"Fn::GetAtt": [name, attribute]}:
            return named(name, attribute)
        case {"Fn::Sub": text}:
            return re.sub(r"\$\{(.*?)\}", lambda match: named(*match[1].split(".")), text)
        case dict():
            return {key: filled(each, resources) for key, each in value.items()}
        case list():
            return [filled(each, resources) for each in value]
    return value
