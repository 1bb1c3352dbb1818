"""Where a stack is deployed: ministack, or the real account that one variable names."""

import contextlib
import os
import secrets

import boto3

from support.emulators import environment

#: Only the drills go there.
DRILL_PROFILE = os.environ.get("JOBLANE_DRILL_PROFILE")
_AS_STARTED = dict(os.environ)
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "JOBLANE_")


class Account:
    """`env` points a process at it."""

    def __init__(self, endpoint=None, profile=None):
        self.endpoint = endpoint
        if profile:
            kept = {k: v for k, v in _AS_STARTED.items() if not k.startswith(_KEYS)}
            self.env = kept | {"AWS_PROFILE": profile, "SAM_CLI_TELEMETRY": "0"}
            self._session = boto3.Session(profile_name=profile)
        else:
            self.env = environment(endpoint)
            self._session = boto3.Session("testing", "testing", region_name="us-east-1")

    def client(self, service):
        return self._session.client(service, endpoint_url=self.endpoint)

    def resources(self, stack):
        """Return the type and the name of each of a stack's resources."""
        pages = self.client("cloudformation").get_paginator("list_stack_resources")
        found = pages.paginate(StackName=stack).search("StackResourceSummaries")
        return [
            (each["ResourceType"].removeprefix("AWS::"), each["PhysicalResourceId"])
            for each in found
            if each.get("PhysicalResourceId") and each["ResourceStatus"] != "DELETE_COMPLETE"
        ]

    @contextlib.contextmanager
    def bucket(self):
        """Yield a bucket for artefacts, since SAM's own would stay."""
        name, region = f"joblane-drill-{secrets.token_hex(6)}", self._session.region_name
        where = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        self.client("s3").create_bucket(Bucket=name, **(where if region != "us-east-1" else {}))
        try:
            yield name
        finally:
            self._empty(name)
            self.client("s3").delete_bucket(Bucket=name)

    def remove(self, stack):
        """Delete a stack, and then all that it retains."""
        formation = self.client("cloudformation")
        try:
            resources = self.resources(stack)
        except formation.exceptions.ClientError as error:
            if "does not exist" in str(error):
                return
            raise
        for kind, name in resources:
            if kind == "S3::Bucket":
                self._empty(name)
        formation.delete_stack(StackName=stack)
        patience = {"Delay": 1, "MaxAttempts": 1800}
        formation.get_waiter("stack_delete_complete").wait(StackName=stack, WaiterConfig=patience)
        for kind, name in resources:
            if kind == "SQS::Queue":
                self.client("sqs").delete_queue(QueueUrl=name)
            elif kind == "DynamoDB::Table":
                self.client("dynamodb").delete_table(TableName=name)
            elif kind == "Scheduler::ScheduleGroup":
                self.client("scheduler").delete_schedule_group(Name=name)
            elif kind == "IAM::Role" and "SchedulerRole" in name:
                self.client("iam").delete_role_policy(RoleName=name, PolicyName="SendJobs")
                self.client("iam").delete_role(RoleName=name)

    def leftovers(self):
        """Return everything of the kinds that a stack can leave behind. For ministack only."""
        assert self.endpoint
        groups = self.client("scheduler").list_schedule_groups()["ScheduleGroups"]
        return [
            *self.client("sqs").list_queues().get("QueueUrls", []),
            *self.client("dynamodb").list_tables()["TableNames"],
            *(each["RoleName"] for each in self.client("iam").list_roles()["Roles"]),
            *(each["Name"] for each in self.client("s3").list_buckets()["Buckets"]),
            *(each["Name"] for each in groups if each["Name"] != "default"),
        ]

    def _empty(self, bucket):
        s3 = self.client("s3")
        for key in (
            s3.get_paginator("list_objects_v2").paginate(Bucket=bucket).search("Contents[].Key")
        ):
            if key:
                s3.delete_object(Bucket=bucket, Key=key)
