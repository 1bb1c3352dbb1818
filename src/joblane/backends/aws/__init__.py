"""SQS, DynamoDB and Scheduler, through boto3."""

from joblane.backends.aws.queues import AwsBackend

__all__ = ["AwsBackend"]
