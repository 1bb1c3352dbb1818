"""Powertools Batch, Logger and Metrics around a job."""

from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.metrics import MetricUnit
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)

processor = BatchProcessor(event_type=EventType.SQS)
logger = Logger()
metrics = Metrics()


def handler_for(job):
    def record_handler(record):
        job(record)
        logger.info("job finished", job_id=record.message_id)
        metrics.add_metric(name="Finished", unit=MetricUnit.Count, value=1)

    @logger.inject_lambda_context
    @metrics.log_metrics
    def handler(event, context):
        return process_partial_response(event, record_handler, processor, context)

    return handler
