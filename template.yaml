# Written by `joblane synth`. Change the router or infra/*.yaml, not this file.
# Checksum: f72373de92a569ff
AWSTemplateFormatVersion: '2010-09-09'
Transform:
  - AWS::Serverless-2016-10-31
Description: Background jobs
Parameters:
  AlarmEmail:
    Type: String
    Default: ''
    Description: An address to notify of alarms, if any
  LogRetentionDays:
    Type: Number
    Default: 30
  Stage:
    Type: String
    Description: Which stage this is, such as prod
    Default: ''
Conditions:
  HasAlarmEmail: {'Fn::Not': [{'Fn::Equals': [{Ref: AlarmEmail}, '']}]}
Resources:
  DefaultQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: {'Fn::GetAtt': [DefaultDeadQueue, Arn]}
        maxReceiveCount: 1000
      Tags:
        - Key: joblane:stack
          Value: {Ref: 'AWS::StackName'}
        - Key: joblane:holds
          Value: jobs
  DefaultDeadQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      Tags:
        - Key: joblane:stack
          Value: {Ref: 'AWS::StackName'}
        - Key: joblane:holds
          Value: dead letters
  DefaultFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ProjectRootDirectory: infra/bundle
      ContextPath: infra/bundle
      WorkingDirectory: '.'
    Properties:
      CodeUri: src
      Handler: shop.jobs.handler
      Runtime: python3.13
      Architectures:
        - x86_64
      MemorySize: 512
      Timeout: 60
      RecursiveLoop: Allow
      LoggingConfig:
        LogGroup: {Ref: DefaultLogs}
      Environment:
        Variables:
          JOBLANE_QUEUE_DEFAULT: {Ref: DefaultQueue}
          JOBLANE_QUEUE_ORDERS: {Ref: OrdersQueue}
          JOBLANE_TABLE: {Ref: JobTable}
          JOBLANE_SCHEDULER_GROUP: {Ref: ScheduleGroup}
          JOBLANE_SCHEDULER_ROLE: {'Fn::GetAtt': [SchedulerRole, Arn]}
          JOBLANE_SCHEDULER_DEAD: {'Fn::GetAtt': [UndeliveredEvents, Arn]}
          JOBLANE_DEAD_DEFAULT: {Ref: DefaultDeadQueue}
          JOBLANE_PARTIAL_BATCH: '1'
          JOBLANE_STAGE: {Ref: Stage}
          POWERTOOLS_SERVICE_NAME: {Ref: 'AWS::StackName'}
      Policies:
        - Version: '2012-10-17'
          Statement:
            - Effect: Allow
              Action:
                - sqs:ReceiveMessage
                - sqs:DeleteMessage
                - sqs:ChangeMessageVisibility
                - sqs:GetQueueAttributes
              Resource:
                - {'Fn::GetAtt': [DefaultQueue, Arn]}
            - Effect: Allow
              Action:
                - sqs:SendMessage
              Resource:
                - {'Fn::GetAtt': [DefaultDeadQueue, Arn]}
            - Effect: Allow
              Action:
                - dynamodb:GetItem
                - dynamodb:PutItem
                - dynamodb:DeleteItem
                - dynamodb:UpdateItem
                - dynamodb:Query
              Resource: {'Fn::GetAtt': [JobTable, Arn]}
            - Effect: Allow
              Action:
                - sqs:SendMessage
                - sqs:GetQueueAttributes
                - sqs:ChangeMessageVisibility
              Resource:
                - {'Fn::GetAtt': [DefaultQueue, Arn]}
                - {'Fn::GetAtt': [OrdersQueue, Arn]}
            - Effect: Allow
              Action:
                - scheduler:CreateSchedule
              Resource: {'Fn::Sub': 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/delay-*'}
            - Effect: Allow
              Action:
                - iam:PassRole
              Resource: {'Fn::GetAtt': [SchedulerRole, Arn]}
              Condition:
                StringEquals:
                  iam:PassedToService: scheduler.amazonaws.com
  DefaultMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: {Ref: DefaultFunction}
      EventSourceArn: {'Fn::GetAtt': [DefaultQueue, Arn]}
      BatchSize: 10
      FunctionResponseTypes:
        - ReportBatchItemFailures
  DefaultLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: {Ref: LogRetentionDays}
  OrdersQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      FifoQueue: true
      ContentBasedDeduplication: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: {'Fn::GetAtt': [OrdersDeadQueue, Arn]}
        maxReceiveCount: 1000
      Tags:
        - Key: joblane:stack
          Value: {Ref: 'AWS::StackName'}
        - Key: joblane:holds
          Value: jobs
  OrdersDeadQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      FifoQueue: true
      ContentBasedDeduplication: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      Tags:
        - Key: joblane:stack
          Value: {Ref: 'AWS::StackName'}
        - Key: joblane:holds
          Value: dead letters
  OrdersFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
      ProjectRootDirectory: infra/bundle
      ContextPath: infra/bundle
      WorkingDirectory: '.'
    Properties:
      CodeUri: src
      Handler: shop.jobs.handler
      Runtime: python3.13
      Architectures:
        - x86_64
      MemorySize: 512
      Timeout: 60
      RecursiveLoop: Allow
      LoggingConfig:
        LogGroup: {Ref: OrdersLogs}
      Environment:
        Variables:
          JOBLANE_QUEUE_DEFAULT: {Ref: DefaultQueue}
          JOBLANE_QUEUE_ORDERS: {Ref: OrdersQueue}
          JOBLANE_TABLE: {Ref: JobTable}
          JOBLANE_SCHEDULER_GROUP: {Ref: ScheduleGroup}
          JOBLANE_SCHEDULER_ROLE: {'Fn::GetAtt': [SchedulerRole, Arn]}
          JOBLANE_SCHEDULER_DEAD: {'Fn::GetAtt': [UndeliveredEvents, Arn]}
          JOBLANE_DEAD_ORDERS: {Ref: OrdersDeadQueue}
          JOBLANE_PARTIAL_BATCH: '1'
          JOBLANE_STAGE: {Ref: Stage}
          POWERTOOLS_SERVICE_NAME: {Ref: 'AWS::StackName'}
      Policies:
        - Version: '2012-10-17'
          Statement:
            - Effect: Allow
              Action:
                - sqs:ReceiveMessage
                - sqs:DeleteMessage
                - sqs:ChangeMessageVisibility
                - sqs:GetQueueAttributes
              Resource:
                - {'Fn::GetAtt': [OrdersQueue, Arn]}
            - Effect: Allow
              Action:
                - sqs:SendMessage
              Resource:
                - {'Fn::GetAtt': [OrdersDeadQueue, Arn]}
            - Effect: Allow
              Action:
                - dynamodb:GetItem
                - dynamodb:PutItem
                - dynamodb:DeleteItem
                - dynamodb:UpdateItem
                - dynamodb:Query
              Resource: {'Fn::GetAtt': [JobTable, Arn]}
            - Effect: Allow
              Action:
                - sqs:SendMessage
                - sqs:GetQueueAttributes
                - sqs:ChangeMessageVisibility
              Resource:
                - {'Fn::GetAtt': [DefaultQueue, Arn]}
                - {'Fn::GetAtt': [OrdersQueue, Arn]}
            - Effect: Allow
              Action:
                - scheduler:CreateSchedule
              Resource: {'Fn::Sub': 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/delay-*'}
            - Effect: Allow
              Action:
                - iam:PassRole
              Resource: {'Fn::GetAtt': [SchedulerRole, Arn]}
              Condition:
                StringEquals:
                  iam:PassedToService: scheduler.amazonaws.com
  OrdersMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: {Ref: OrdersFunction}
      EventSourceArn: {'Fn::GetAtt': [OrdersQueue, Arn]}
      BatchSize: 10
      FunctionResponseTypes:
        - ReportBatchItemFailures
  OrdersLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: {Ref: LogRetentionDays}
  ExpireSessionsSchedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      Description: Runs ExpireSessions
      GroupName: {Ref: ScheduleGroup}
      ScheduleExpression: cron(* * * * ? *)
      ScheduleExpressionTimezone: UTC
      FlexibleTimeWindow:
        Mode: 'OFF'
      Target:
        Arn: {'Fn::GetAtt': [DefaultQueue, Arn]}
        RoleArn: {'Fn::GetAtt': [SchedulerRole, Arn]}
        Input: '{"v":1,"job":"ExpireSessions","data":{},"schedule":1,"scheduled_at":"<aws.scheduler.scheduled-time>"}'
        RetryPolicy:
          MaximumEventAgeInSeconds: 86400
          MaximumRetryAttempts: 185
        DeadLetterConfig:
          Arn: {'Fn::GetAtt': [UndeliveredEvents, Arn]}
  ScheduleGroup:
    Type: AWS::Scheduler::ScheduleGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
  SchedulerRole:
    Type: AWS::IAM::Role
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Principal:
              Service: scheduler.amazonaws.com
            Action: sts:AssumeRole
            Condition:
              StringEquals:
                aws:SourceAccount: {Ref: 'AWS::AccountId'}
                aws:SourceArn: {'Fn::GetAtt': [ScheduleGroup, Arn]}
      Policies:
        - PolicyName: SendJobs
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Effect: Allow
                Action:
                  - sqs:SendMessage
                Resource:
                  - {'Fn::GetAtt': [DefaultQueue, Arn]}
                  - {'Fn::GetAtt': [OrdersQueue, Arn]}
                  - {'Fn::GetAtt': [UndeliveredEvents, Arn]}
  UndeliveredEvents:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      Tags:
        - Key: joblane:stack
          Value: {Ref: 'AWS::StackName'}
        - Key: joblane:holds
          Value: undelivered events
  UndeliveredAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'A schedule, rule or topic could not reach a queue. Its events wait in ${UndeliveredEvents.QueueName}, with the error in their attributes. Mend the queue''s policy or key, and send them again within 14 days.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: {'Fn::GetAtt': [UndeliveredEvents, QueueName]}
      Statistic: Maximum
      Period: 60
  DefaultQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Queues:
        - {Ref: DefaultQueue}
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Action:
              - sqs:*
            Resource: {'Fn::GetAtt': [DefaultQueue, Arn]}
            Principal: '*'
            Condition:
              Bool:
                aws:SecureTransport: 'false'
  DefaultDeadQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Queues:
        - {Ref: DefaultDeadQueue}
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Action:
              - sqs:*
            Resource: {'Fn::GetAtt': [DefaultDeadQueue, Arn]}
            Principal: '*'
            Condition:
              Bool:
                aws:SecureTransport: 'false'
  OrdersQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Queues:
        - {Ref: OrdersQueue}
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Action:
              - sqs:*
            Resource: {'Fn::GetAtt': [OrdersQueue, Arn]}
            Principal: '*'
            Condition:
              Bool:
                aws:SecureTransport: 'false'
  OrdersDeadQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Queues:
        - {Ref: OrdersDeadQueue}
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Action:
              - sqs:*
            Resource: {'Fn::GetAtt': [OrdersDeadQueue, Arn]}
            Principal: '*'
            Condition:
              Bool:
                aws:SecureTransport: 'false'
  UndeliveredEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Queues:
        - {Ref: UndeliveredEvents}
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Action:
              - sqs:*
            Resource: {'Fn::GetAtt': [UndeliveredEvents, Arn]}
            Principal: '*'
            Condition:
              Bool:
                aws:SecureTransport: 'false'
  JobTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - AttributeName: pk
          AttributeType: S
        - AttributeName: sk
          AttributeType: S
      KeySchema:
        - AttributeName: pk
          KeyType: HASH
        - AttributeName: sk
          KeyType: RANGE
      TimeToLiveSpecification:
        AttributeName: expires
        Enabled: true
      SSESpecification:
        SSEEnabled: true
  ProducerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Enqueue and follow jobs
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action:
              - sqs:SendMessage
              - sqs:GetQueueAttributes
            Resource:
              - {'Fn::GetAtt': [DefaultQueue, Arn]}
              - {'Fn::GetAtt': [OrdersQueue, Arn]}
          - Effect: Allow
            Action:
              - scheduler:CreateSchedule
            Resource: {'Fn::Sub': 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/delay-*'}
          - Effect: Allow
            Action:
              - iam:PassRole
            Resource: {'Fn::GetAtt': [SchedulerRole, Arn]}
            Condition:
              StringEquals:
                iam:PassedToService: scheduler.amazonaws.com
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:PutItem
              - dynamodb:Query
            Resource: {'Fn::GetAtt': [JobTable, Arn]}
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  - channel#*
                  - group#*
                  - track#*
          - Effect: Allow
            Action:
              - cloudformation:DescribeStacks
            Resource: {Ref: 'AWS::StackId'}
  HandOffPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Answer jobs that were handed off
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action:
              - sqs:ChangeMessageVisibility
            Resource:
              - {'Fn::GetAtt': [DefaultQueue, Arn]}
              - {'Fn::GetAtt': [OrdersQueue, Arn]}
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:PutItem
              - dynamodb:Query
            Resource: {'Fn::GetAtt': [JobTable, Arn]}
            Condition:
              ForAllValues:StringLike:
                dynamodb:LeadingKeys:
                  - handoff#*
          - Effect: Allow
            Action:
              - cloudformation:DescribeStacks
            Resource: {Ref: 'AWS::StackId'}
  WorkerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Run jobs
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action:
              - sqs:ReceiveMessage
              - sqs:DeleteMessage
              - sqs:ChangeMessageVisibility
              - sqs:GetQueueAttributes
              - sqs:SendMessage
            Resource:
              - {'Fn::GetAtt': [DefaultQueue, Arn]}
              - {'Fn::GetAtt': [OrdersQueue, Arn]}
          - Effect: Allow
            Action:
              - sqs:SendMessage
            Resource:
              - {'Fn::GetAtt': [DefaultDeadQueue, Arn]}
              - {'Fn::GetAtt': [OrdersDeadQueue, Arn]}
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:PutItem
              - dynamodb:DeleteItem
              - dynamodb:UpdateItem
              - dynamodb:Query
            Resource: {'Fn::GetAtt': [JobTable, Arn]}
          - Effect: Allow
            Action:
              - scheduler:CreateSchedule
            Resource: {'Fn::Sub': 'arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${ScheduleGroup}/delay-*'}
          - Effect: Allow
            Action:
              - iam:PassRole
            Resource: {'Fn::GetAtt': [SchedulerRole, Arn]}
            Condition:
              StringEquals:
                iam:PassedToService: scheduler.amazonaws.com
          - Effect: Allow
            Action:
              - cloudformation:DescribeStacks
            Resource: {Ref: 'AWS::StackId'}
  AlarmTopic:
    Type: AWS::SNS::Topic
  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: {Ref: AlarmTopic}
      Protocol: email
      Endpoint: {Ref: AlarmEmail}
  DefaultDeadAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'Queue default has dead letters. See why with joblane dead list --stack ${AWS::StackName}, deploy a fix, and send them back with joblane dead redrive. They expire after 14 days.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: {'Fn::GetAtt': [DefaultDeadQueue, QueueName]}
      Statistic: Maximum
      Period: 60
  DefaultBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'A job has waited too long in queue default. Run joblane check --stack ${AWS::StackName} to see whether anything reads it. If so, raise the queue''s concurrency or max_instances.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 3600
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions:
        - Name: QueueName
          Value: {'Fn::GetAtt': [DefaultQueue, QueueName]}
      Statistic: Maximum
      Period: 60
  OrdersDeadAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'Queue orders has dead letters. See why with joblane dead list --stack ${AWS::StackName}, deploy a fix, and send them back with joblane dead redrive. They expire after 14 days.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: {'Fn::GetAtt': [OrdersDeadQueue, QueueName]}
      Statistic: Maximum
      Period: 60
  OrdersBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'A job has waited too long in queue orders. Run joblane check --stack ${AWS::StackName} to see whether anything reads it. If so, raise the queue''s concurrency or max_instances.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 3600
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions:
        - Name: QueueName
          Value: {'Fn::GetAtt': [OrdersQueue, QueueName]}
      Statistic: Maximum
      Period: 60
  DefaultErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'Nearly every invocation of queue default''s function fails. Run joblane check --stack ${AWS::StackName}, look in log group ${DefaultLogs} for a crash, a timeout or a lack of memory, and deploy a fix or the last version. Jobs wait in the queue.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 10
      Threshold: 0.9
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: {Ref: DefaultFunction}
      Statistic: Average
      Period: 60
      DatapointsToAlarm: 2
  DefaultThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling queue default's function, so jobs are late. Raise its reserved concurrency or the account's quota, or set a lower max_instances on the queue.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 10
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions:
        - Name: FunctionName
          Value: {Ref: DefaultFunction}
      Statistic: Sum
      Period: 60
      DatapointsToAlarm: 2
  DefaultLoadFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: {Ref: DefaultLogs}
      FilterPattern: 'INIT_REPORT "Status: error"'
      MetricTransformations:
        - MetricNamespace: {'Fn::Sub': 'Joblane/${AWS::StackName}'}
          MetricName: LoadFailures
          MetricValue: '1'
  OrdersErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'Nearly every invocation of queue orders''s function fails. Run joblane check --stack ${AWS::StackName}, look in log group ${OrdersLogs} for a crash, a timeout or a lack of memory, and deploy a fix or the last version. Jobs wait in the queue.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 10
      Threshold: 0.9
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - Name: FunctionName
          Value: {Ref: OrdersFunction}
      Statistic: Average
      Period: 60
      DatapointsToAlarm: 2
  OrdersThrottledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling queue orders's function, so jobs are late. Raise its reserved concurrency or the account's quota, or set a lower max_instances on the queue.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 10
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions:
        - Name: FunctionName
          Value: {Ref: OrdersFunction}
      Statistic: Sum
      Period: 60
      DatapointsToAlarm: 2
  OrdersLoadFailures:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: {Ref: OrdersLogs}
      FilterPattern: 'INIT_REPORT "Status: error"'
      MetricTransformations:
        - MetricNamespace: {'Fn::Sub': 'Joblane/${AWS::StackName}'}
          MetricName: LoadFailures
          MetricValue: '1'
  LoadFailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'A function fails as it loads, so it runs no job. Run joblane check --stack ${AWS::StackName} to see which and why, and deploy a fix or the last version. Jobs wait in their queues.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: {'Fn::Sub': 'Joblane/${AWS::StackName}'}
      MetricName: LoadFailures
      Statistic: Sum
      Period: 300
  ExpireSessionsStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: {'Fn::Sub': 'Scheduled job ExpireSessions has stopped running. Run joblane check --stack ${AWS::StackName} to see whether its schedule and function work, and joblane status to see whether it waits in a queue.'}
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 3
      Threshold: 1
      ComparisonOperator: LessThanThreshold
      TreatMissingData: breaching
      Namespace: Joblane
      MetricName: Duration
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ExpireSessions
      Statistic: SampleCount
      Period: 300
  ChargeOrderFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job ChargeOrder are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ChargeOrder
      Statistic: Sum
      Period: 300
  ExpireSessionsFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job ExpireSessions are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ExpireSessions
      Statistic: Sum
      Period: 300
  IndexProductFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job IndexProduct are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: IndexProduct
      Statistic: Sum
      Period: 300
  PublishIndexFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job PublishIndex are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: PublishIndex
      Statistic: Sum
      Period: 300
  ReindexCatalogueFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job ReindexCatalogue are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ReindexCatalogue
      Statistic: Sum
      Period: 300
  ReviewOrderFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job ReviewOrder are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ReviewOrder
      Statistic: Sum
      Period: 300
  SendWelcomeEmailFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job SendWelcomeEmail are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: SendWelcomeEmail
      Statistic: Sum
      Period: 300
  ShipOrderFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job ShipOrder are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: ShipOrder
      Statistic: Sum
      Period: 300
  UpdateOrderFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Nearly all runs of job UpdateOrder are failing. The stack's dashboard shows its errors. Fix the job or what it calls; each run is retried until its attempts are spent.
      AlarmActions:
        - {Ref: AlarmTopic}
      EvaluationPeriods: 1
      Threshold: 4
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      Namespace: Joblane
      MetricName: NetFailures
      Dimensions:
        - Name: service
          Value: {Ref: 'AWS::StackName'}
        - Name: job
          Value: UpdateOrder
      Statistic: Sum
      Period: 300
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody:
        Fn::Sub: |
          {"widgets": [
            {"type": "metric", "width": 6, "height": 6, "properties": {"title": "Finished, by job", "region": "${AWS::Region}", "metrics": [[{"id": "e0", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"Finished\"', 'Sum', 60)"}]]}},
            {"type": "metric", "width": 6, "height": 6, "properties": {"title": "Failures, by job", "region": "${AWS::Region}", "metrics": [[{"id": "e0", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"Retrying\"', 'Sum', 60)"}], [{"id": "e1", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"Dead\"', 'Sum', 60)"}], [{"id": "e2", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"Failed\"', 'Sum', 60)"}]]}},
            {"type": "metric", "width": 6, "height": 6, "properties": {"title": "Duration, p95 in ms", "region": "${AWS::Region}", "metrics": [[{"id": "e0", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"Duration\"', 'p95', 60)"}]]}},
            {"type": "metric", "width": 6, "height": 6, "properties": {"title": "Queue wait, p95 in ms", "region": "${AWS::Region}", "metrics": [[{"id": "e0", "expression": "SEARCH('{\"Joblane\",job,service} service=\"${AWS::StackName}\" MetricName=\"QueueWait\"', 'p95', 60)"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Backlog", "region": "${AWS::Region}", "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DefaultQueue.QueueName}", {"label": "default"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${OrdersQueue.QueueName}", {"label": "orders"}]], "stat": "Maximum", "period": 60}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Oldest job, in seconds", "region": "${AWS::Region}", "metrics": [["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${DefaultQueue.QueueName}", {"label": "default"}], ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${OrdersQueue.QueueName}", {"label": "orders"}]], "stat": "Maximum", "period": 60}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Dead letters", "region": "${AWS::Region}", "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DefaultDeadQueue.QueueName}", {"label": "default"}], ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${OrdersDeadQueue.QueueName}", {"label": "orders"}]], "stat": "Maximum", "period": 60}},
            {"type": "log", "width": 24, "height": 6, "properties": {"title": "Recent errors", "region": "${AWS::Region}", "query": "SOURCE '${DefaultLogs}' | SOURCE '${OrdersLogs}' | filter ispresent(exception_name) | fields @timestamp, job, job_id, attempt, outcome, exception_name, error | sort @timestamp desc | limit 50", "view": "table"}}
          ]}
Outputs:
  JoblaneQueueDefault:
    Description: JOBLANE_QUEUE_DEFAULT
    Value: {Ref: DefaultQueue}
  JoblaneQueueOrders:
    Description: JOBLANE_QUEUE_ORDERS
    Value: {Ref: OrdersQueue}
  JoblaneTable:
    Description: JOBLANE_TABLE
    Value: {Ref: JobTable}
  JoblaneSchedulerGroup:
    Description: JOBLANE_SCHEDULER_GROUP
    Value: {Ref: ScheduleGroup}
  JoblaneSchedulerRole:
    Description: JOBLANE_SCHEDULER_ROLE
    Value: {'Fn::GetAtt': [SchedulerRole, Arn]}
  JoblaneSchedulerDead:
    Description: JOBLANE_SCHEDULER_DEAD
    Value: {'Fn::GetAtt': [UndeliveredEvents, Arn]}
  JoblaneDeadDefault:
    Description: JOBLANE_DEAD_DEFAULT
    Value: {Ref: DefaultDeadQueue}
  JoblaneDeadOrders:
    Description: JOBLANE_DEAD_ORDERS
    Value: {Ref: OrdersDeadQueue}
  DefaultFunction:
    Value: {Ref: DefaultFunction}
  OrdersFunction:
    Value: {Ref: OrdersFunction}
  ProducerPolicy:
    Value: {Ref: ProducerPolicy}
  HandOffPolicy:
    Value: {Ref: HandOffPolicy}
  WorkerPolicy:
    Value: {Ref: WorkerPolicy}
  AlarmTopic:
    Value: {Ref: AlarmTopic}
