"""Powertools Batch, Logger and Metrics around a job."""

from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.metrics import MetricUnit
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)

logger = Logger()
processor = BatchProcessor(event_type=EventType.SQS, logger=logger)
metrics = Metrics()


def report(record):
    logger.info("job finished", job_id=record.message_id)
    metrics.add_metric(name="Finished", unit=MetricUnit.Count, value=1)


def handler_for(job, processor=processor):
    def record_handler(record):
        job(record)
        report(record)

    return wrap(process_partial_response, record_handler, processor)


def wrap(process, record_handler, processor):
    @logger.inject_lambda_context
    @metrics.log_metrics
    def handler(event, context):
        return process(event, record_handler, processor, context)

    return handler
