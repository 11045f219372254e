AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Kiln, a serverless transparency log. docs/guides/deploy.md explains this stack.

Parameters:
  RequestsPerSecond:
    Type: Number
    Default: 5
    MinValue: 1
    Description: The steady rate above which the API answers 429. It bounds the bill. A witness's route may get as many again.
  RequestBurst:
    Type: Number
    Default: 8
    MinValue: 1
    Description: How many requests the API admits at once. Keep it below the account's Lambda concurrency, or below half of that with a witness, whose route may admit as many again.
  AddEntryConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Lambda concurrency reserved for add-entry, and its cap. Each waiting writer holds one. 0 reserves none.
  SequencerConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Lambda concurrency reserved for the sequencer, and its cap. Allow 5, plus 2 for each busy log, and 5 more with CtLogs. 0 reserves none.
  SequencerMemory:
    Type: Number
    Default: 1024
    MinValue: 1024
    MaxValue: 10240
    Description: The sequencer's memory in MB, which sets its CPU. 1769 buys a whole vCPU, for over 1,500 single adds a second or large batches.
  # Only a String can have a pattern, and only a pattern can leave a gap after 0.
  WarmWriteUnits:
    Type: String
    Default: "0"
    AllowedPattern: (0|[4-9]\d{3}|[1-9]\d{4,})
    ConstraintDescription: must be 0, or a whole number from 4000, which a new table already takes
    Description: Write units of the queue and records tables, from 4000. 0 leaves DynamoDB's default. Shards share partitions, so a log needs far more than it uses; see docs/design/performance.md.
  WarmReadUnits:
    Type: String
    Default: "0"
    AllowedPattern: (0|1[2-9]\d{3}|[2-9]\d{4}|[1-9]\d{5,})
    ConstraintDescription: must be 0, or a whole number from 12000, which a new table already takes
    Description: Reads a second that the records table takes at once, from 12000. 0 leaves DynamoDB's default.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long CloudWatch keeps the functions' log lines.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:sns:.+)?
    Description: An SNS topic that hears when an alarm starts and ends.
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: ([a-z0-9-]+(\.[a-z0-9-]+)+)?
    ConstraintDescription: must be a host name in lower case, such as log.example.com
    Description: A domain for the write side. A CT log's origin must be <DomainName>/logs/<log>.
  CertificateArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:acm:.+)?
    Description: An ACM certificate for DomainName, in the stack's region.
  ReadDomainName:
    Type: String
    Default: ""
    AllowedPattern: ([a-z0-9-]+(\.[a-z0-9-]+)+)?
    ConstraintDescription: must be a host name in lower case, such as tiles.example.com
    Description: Another domain, for the read side.
  ReadCertificateArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:acm:us-east-1:.+)?
    ConstraintDescription: must be the ARN of a certificate in us-east-1, the only region that CloudFront takes them from
    Description: An ACM certificate for ReadDomainName, in us-east-1.
  KmsKeyArns:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:kms:[a-z0-9-]+:\d+:key/[\w-]+(,arn:[a-z-]+:kms:[a-z0-9-]+:\d+:key/[\w-]+)*)?
    ConstraintDescription: must be key ARNs (an alias's grants nothing), with commas and no spaces between them
    Description: The KMS keys that logs.yaml names, separated by commas. The sequencer may sign with them.
  KeySecretArns:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:[^, *?]+(,arn:[a-z-]+:secretsmanager:[^, *?]+)*)?
    ConstraintDescription: must be whole secret ARNs, with commas and no spaces between them
    Description: The secrets that logs.yaml names as keys, separated by commas. The sequencer may read them.
  PrivateLogs:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Whether to make the read side of private logs, and the key of their passes. Without it, a log with readers is refused.
  CtLogs:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Whether to make the timer that keeps an idle CT log's checkpoint within its 60 s MMD. Without it, one can get two minutes old.
  Witness:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Whether to make the function that runs the witness of logs.yaml, and the seed of its keys.
  ExistingBucket:
    Type: String
    Default: ""
    Description: The name of a retained bucket, to use in place of a new one.
  ExistingQueueTable:
    Type: String
    Default: ""
    Description: The name of a retained or restored queue table, to use in place of a new one.
  ExistingStateTable:
    Type: String
    Default: ""
    Description: The name of a retained or restored state table, to use in place of a new one.
  ExistingRecordsTable:
    Type: String
    Default: ""
    Description: The name of a retained or restored records table, to use in place of a new one.
  ExistingSeedSecretArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:[^, *?]+)?
    Description: The whole ARN of a retained seed, to use in place of a new one.
  ExistingWitnessSecretArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:[^, *?]+)?
    Description: The whole ARN of a retained witness's seed, to use in place of a new one. It must stay with its bucket.

Rules:
  DomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref DomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref CertificateArn, ""]]
        AssertDescription: DomainName needs a CertificateArn.
  ReadDomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref ReadDomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ReadCertificateArn, ""]]
        AssertDescription: ReadDomainName needs a ReadCertificateArn.
  # With the same seed and a new bucket, each log would start a second history
  # under the same key, and nothing at run time could tell.
  SeedStaysWithItsBucket:
    RuleCondition: !Not [!Equals [!Ref ExistingSeedSecretArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingBucket, ""]]
        AssertDescription: ExistingSeedSecretArn needs the ExistingBucket that holds the logs it signed.
  WitnessHasItsOwnSeed:
    RuleCondition: !Not [!Equals [!Ref ExistingWitnessSecretArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingWitnessSecretArn, !Ref ExistingSeedSecretArn]]
        AssertDescription: ExistingWitnessSecretArn must be the witness's own secret, and not the logs' seed.

Conditions:
  ReserveAddEntry: !Not [!Equals [!Ref AddEntryConcurrency, "0"]]
  ReserveSequencer: !Not [!Equals [!Ref SequencerConcurrency, "0"]]
  WarmWrites: !Not [!Equals [!Ref WarmWriteUnits, "0"]]
  WarmReads: !Not [!Equals [!Ref WarmReadUnits, "0"]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  # The rules see to it that a domain has its certificate, but cfn-lint reads only these.
  HasDomain: !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
  HasReadDomain: !And [!Not [!Equals [!Ref ReadDomainName, ""]], !Not [!Equals [!Ref ReadCertificateArn, ""]]]
  HasKmsKeys: !Not [!Equals [!Ref KmsKeyArns, ""]]
  HasKeySecrets: !Not [!Equals [!Ref KeySecretArns, ""]]
  HasPrivateLogs: !Equals [!Ref PrivateLogs, "true"]
  HasTimer: !Equals [!Ref CtLogs, "true"]
  HasWitness: !Equals [!Ref Witness, "true"]
  NewBucket: !Equals [!Ref ExistingBucket, ""]
  NewQueue: !Equals [!Ref ExistingQueueTable, ""]
  NewState: !Equals [!Ref ExistingStateTable, ""]
  NewRecords: !Equals [!Ref ExistingRecordsTable, ""]
  NewSeed: !Equals [!Ref ExistingSeedSecretArn, ""]
  SeedMadeHere: !And [!Equals [!Ref ExistingSeedSecretArn, ""], !Equals [!Ref ExistingBucket, ""]]
  HasOldWitnessSeed: !Not [!Equals [!Ref ExistingWitnessSecretArn, ""]]
  NewWitnessSeed: !And [!Equals [!Ref Witness, "true"], !Equals [!Ref ExistingWitnessSecretArn, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [arm64]
    Environment:
      Variables:
        KILN_STACK: !Ref AWS::StackName
        KILN_BUCKET: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]
        KILN_QUEUE_TABLE: !If [NewQueue, !Ref QueueTable, !Ref ExistingQueueTable]
        KILN_STATE_TABLE: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]
        KILN_RECORDS_TABLE: !If [NewRecords, !Ref RecordsTable, !Ref ExistingRecordsTable]
        KILN_READ_URL: !If [HasReadDomain, !Sub "https://${ReadDomainName}", !Sub "https://${Distribution.DomainName}"]

Resources:
  # Storage. All of it outlives the stack.

  Bucket:
    Type: AWS::S3::Bucket
    Condition: NewBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: {Status: Enabled}
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      # CloudFront passes preflight requests on to the bucket.
      CorsConfiguration:
        CorsRules:
          - {AllowedOrigins: ["*"], AllowedMethods: [GET, HEAD], AllowedHeaders: ["*"], MaxAge: 86400}
      # No rule may expire a current object: a spill can hold an accepted ticket.
      LifecycleConfiguration:
        Rules:
          # An erased body lasts this long too, as a version that no role may read.
          - Id: ExpireOldVersions
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 3}
            ExpiredObjectDeleteMarker: true
          # A busy log leaves 173,000 versions of its checkpoint a day, and S3
          # slows down on a key with millions. No old one is ever put back.
          - Id: ExpireOldCheckpoints
            Status: Enabled
            TagFilters: [{Key: kiln, Value: checkpoint}]
            NoncurrentVersionExpiration: {NoncurrentDays: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Without ListBucket a missing tile is a 403. Readers still can't
          # list, because every request is for a key below the origin path.
          - Sid: CdnReadsPublicObjects
            Effect: Allow
            Principal: {Service: cloudfront.amazonaws.com}
            Action: [s3:GetObject, s3:ListBucket]
            Resource:
              - !Sub ["arn:${AWS::Partition}:s3:::${B}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
            Condition:
              StringEquals:
                AWS:SourceArn: !Sub arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${Distribution}
          - !If
            - HasPrivateLogs
            - Sid: CdnReadsPrivateLogs
              Effect: Allow
              Principal: {Service: cloudfront.amazonaws.com}
              Action: s3:GetObject
              Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              Condition:
                StringEquals:
                  AWS:SourceArn: !Sub arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${Distribution}
            - !Ref AWS::NoValue
          - Sid: NoBlindOverwrites
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource:
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/origins/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/born/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
            Condition:
              "Null": {s3:if-none-match: "true", s3:if-match: "true"}
          # A copy from a backup would take the witness's state back. That state
          # outlives the function, and nobody may write it then.
          - Sid: OnlyTheWitnessCosigns
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/public/witness/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
            Condition: !If [HasWitness, {ArnNotEquals: {aws:PrincipalArn: !GetAtt WitnessRole.Arn}}, !Ref AWS::NoValue]
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - !Sub ["arn:${AWS::Partition}:s3:::${B}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !Sub ["arn:${AWS::Partition}:s3:::${B}/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # Never make these global tables, which break conditional writes.
  QueueTable:
    Type: AWS::DynamoDB::Table
    Condition: NewQueue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: p, AttributeType: S}, {AttributeName: k, AttributeType: B}]
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: k, KeyType: RANGE}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      WarmThroughput: !If [WarmWrites, {WriteUnitsPerSecond: !Ref WarmWriteUnits}, !Ref AWS::NoValue]

  StateTable:
    Type: AWS::DynamoDB::Table
    Condition: NewState
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: k, AttributeType: S}]
      KeySchema: [{AttributeName: k, KeyType: HASH}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  RecordsTable:
    Type: AWS::DynamoDB::Table
    Condition: NewRecords
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: k, AttributeType: B}]
      KeySchema: [{AttributeName: k, KeyType: HASH}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      # Only receipts have this attribute.
      TimeToLiveSpecification: {AttributeName: t, Enabled: true}
      WarmThroughput: !If
        - WarmWrites
        - WriteUnitsPerSecond: !Ref WarmWriteUnits
          ReadUnitsPerSecond: !If [WarmReads, !Ref WarmReadUnits, !Ref AWS::NoValue]
        - !If [WarmReads, {ReadUnitsPerSecond: !Ref WarmReadUnits}, !Ref AWS::NoValue]

  SeedSecret:
    Type: AWS::SecretsManager::Secret
    Condition: NewSeed
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The seed of Kiln's signing keys. Changing or rotating it halts every log that uses it.
      # Never edit this property: any change makes a new seed, and so new keys.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  # Passes last four minutes, so this needn't outlive the stack. CloudFormation
  # copies it into add-entry and PassFunction only as it updates each, so never
  # change its value: to replace it, rename it throughout this file.
  PassSecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasPrivateLogs
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: The key of the passes to Kiln's private logs. Changing or rotating it here locks their readers out.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  # The write side. The API is made of plain resources so that it doesn't depend
  # on add-entry, which depends on the sequencer, which needs the API's URL.

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt AddEntryFunction.Arn
      PayloadFormatVersion: "2.0"

  # add-entry gets every request but the witness's, and answers preflights and 404s itself.
  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: $default
      Target: !Sub integrations/${ApiIntegration}

  ApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      # API Gateway may give each route this much, so the worst day's bill counts every route.
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref RequestsPerSecond, ThrottlingBurstLimit: !Ref RequestBurst}

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref AddEntryFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  ApiDomain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - {CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2}

  ApiMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties: {ApiId: !Ref Api, DomainName: !Ref ApiDomain, Stage: !Ref ApiStage}

  AddEntryFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Queues entries and waits for their receipts. Holds no signing key.
      CodeUri: .
      # A writer mostly waits, and pays for memory while it does.
      MemorySize: 128
      Timeout: 29
      ReservedConcurrentExecutions: !If [ReserveAddEntry, !Ref AddEntryConcurrency, !Ref AWS::NoValue]
      Role: !GetAtt AddEntryRole.Arn
      # At WARN, Lambda leaves out its own lines about each request.
      LoggingConfig: {LogGroup: !Ref AddEntryLogs, LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN}
      Environment:
        Variables:
          KILN_SEQUENCER: !Ref SequencerFunction
          KILN_PASS_KEY: !If [HasPrivateLogs, !Sub "{{resolve:secretsmanager:${PassSecret}}}", !Ref AWS::NoValue]
          GOMEMLIMIT: 64MiB

  AddEntryLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /kiln/${AWS::StackName}/add-entry
      RetentionInDays: !Ref LogRetentionDays

  AddEntryRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: AddEntry
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Enqueue
                Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:Query, dynamodb:BatchGetItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewQueue, !Ref QueueTable, !Ref ExistingQueueTable]}]
              - Sid: ReadState
                Effect: Allow
                Action: dynamodb:GetItem
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]}]
              - Sid: RecordWake
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]}]
                Condition:
                  ForAllValues:StringLike: {dynamodb:LeadingKeys: ["wake#*"]}
              - Sid: ReadRecords
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewRecords, !Ref RecordsTable, !Ref ExistingRecordsTable]}]
              - Sid: Spill
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/spills/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: ReadTiles
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !If
                - HasPrivateLogs
                - Sid: ReadPrivateTiles
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                - !Ref AWS::NoValue
              - Sid: ReadPrivacy
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/born/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: TellMissingFromForbidden
                Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: Wake
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt SequencerFunction.Arn
              - Sid: WriteLogLines
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AddEntryLogs.Arn

  SequencerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Runs rounds, and signs and publishes checkpoints.
      CodeUri: .
      MemorySize: !Ref SequencerMemory
      Timeout: 300
      ReservedConcurrentExecutions: !If [ReserveSequencer, !Ref SequencerConcurrency, !Ref AWS::NoValue]
      Role: !GetAtt SequencerRole.Arn
      # DEBUG adds a line for each round, at under 1% of what the round costs.
      LoggingConfig: {LogGroup: !Ref SequencerLogs, LogFormat: JSON, ApplicationLogLevel: DEBUG, SystemLogLevel: WARN}
      Environment:
        Variables:
          KILN_WRITE_URL: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt Api.ApiEndpoint]
          KILN_SEED_SECRET: !If [NewSeed, !Ref SeedSecret, !Ref ExistingSeedSecretArn]
          KILN_SEED_MADE_HERE: !If [SeedMadeHere, "true", "false"]
          KILN_DOMAIN: !Ref DomainName
          KILN_PRIVATE_LOGS: !Ref PrivateLogs
          KILN_TIMER_URL: !If [HasTimer, !Ref TimerQueue, !Ref AWS::NoValue]
          GOMEMLIMIT: 800MiB
      # The next scheduled run does whatever a lost event would have done.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute), Input: "{}"}

  # Each delayed message starts a heartbeat. Lambda's polls of a queue are billed
  # even when it is empty, so a stack has one only if it asks.
  TimerQueue:
    Type: AWS::SQS::Queue
    Condition: HasTimer
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Just past the longest delay: the next message does what a failed one didn't.
      MessageRetentionPeriod: 360
      # Lambda asks for no less than the function's timeout.
      VisibilityTimeout: 300

  TimerMapping:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasTimer
    Properties:
      EventSourceArn: !GetAtt TimerQueue.Arn
      FunctionName: !Ref SequencerFunction

  SequencerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /kiln/${AWS::StackName}/sequencer
      RetentionInDays: !Ref LogRetentionDays

  SequencerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: Sequencer
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: DrainAndPark
                Effect: Allow
                Action: [dynamodb:Query, dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:PutItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewQueue, !Ref QueueTable, !Ref ExistingQueueTable]}]
              - Sid: SwapState
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]}]
                Condition:
                  ForAllValues:StringNotLike: {dynamodb:LeadingKeys: ["witness#*"]}
              - Sid: KeepRecords
                Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewRecords, !Ref RecordsTable, !Ref ExistingRecordsTable]}]
              - Sid: PublishAndClaimOrigins
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/origins/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/born/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: TagCheckpoints
                Effect: Allow
                Action: s3:PutObjectTagging
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*/checkpoint", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: DrainSpills
                Effect: Allow
                Action: [s3:GetObject, s3:DeleteObject]
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/spills/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: RemovePartialTilesAndOldIndexFiles
                Effect: Allow
                Action: s3:DeleteObject
                Resource:
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*/tile/*.p/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*/search/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              # A * crosses slashes, but only a trail's bodies have a folder of this name below a log's.
              - Sid: RemoveMergedAndExpiredBodies
                Effect: Allow
                Action: s3:DeleteObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/public/logs/*/body/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              # Without this file, every body that has expired would count as lost.
              - Sid: KeepWhatNamesTheExpiry
                Effect: Deny
                Action: s3:DeleteObject
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/*/body/expired", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - !If
                - HasPrivateLogs
                - Sid: PublishPrivateLogs
                  Effect: Allow
                  Action: [s3:GetObject, s3:PutObject]
                  Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                - !Ref AWS::NoValue
              - !If
                - HasPrivateLogs
                - Sid: TagPrivateCheckpoints
                  Effect: Allow
                  Action: s3:PutObjectTagging
                  Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*/checkpoint", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                - !Ref AWS::NoValue
              - !If
                - HasPrivateLogs
                - Sid: RemovePrivatePartialTilesAndOldIndexFiles
                  Effect: Allow
                  Action: s3:DeleteObject
                  Resource:
                    - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*/tile/*.p/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                    - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*/search/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                - !Ref AWS::NoValue
              - !If
                - HasPrivateLogs
                - Sid: RemovePrivateMergedAndExpiredBodies
                  Effect: Allow
                  Action: s3:DeleteObject
                  Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/private/site/restricted/*/body/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                - !Ref AWS::NoValue
              - Sid: List
                Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: ReadSeed
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !If [NewSeed, !Ref SeedSecret, !Ref ExistingSeedSecretArn]
              - !If
                - HasKeySecrets
                - Sid: ReadImportedKeys
                  Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Split [",", !Ref KeySecretArns]
                - !Ref AWS::NoValue
              - !If
                - HasKmsKeys
                - Sid: SignWithKms
                  Effect: Allow
                  Action: [kms:GetPublicKey, kms:Sign]
                  Resource: !Split [",", !Ref KmsKeyArns]
                - !Ref AWS::NoValue
              - !If
                - HasTimer
                - Sid: SetAndHearTheTimer
                  Effect: Allow
                  Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt TimerQueue.Arn
                - !Ref AWS::NoValue
              - Sid: WriteLogLines
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SequencerLogs.Arn

  # The witness. It has no schedule, and raises WitnessAheadAlarm, so while it is
  # idle it costs only its secret.

  WitnessSecret:
    Type: AWS::SecretsManager::Secret
    Condition: NewWitnessSeed
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: The seed of the keys of Kiln's witness. Changing or rotating it stops the witness for every log that it has cosigned.
      # Never edit this property: any change makes a new seed, and so new keys.
      GenerateSecretString: {PasswordLength: 64, ExcludePunctuation: true}

  WitnessIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: HasWitness
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt WitnessFunction.Arn
      PayloadFormatVersion: "2.0"

  WitnessRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: HasWitness
    Properties:
      ApiId: !Ref Api
      RouteKey: ANY /witness/{proxy+}
      Target: !Sub integrations/${WitnessIntegration}

  WitnessPermission:
    Type: AWS::Lambda::Permission
    Condition: HasWitness
    Properties:
      FunctionName: !Ref WitnessFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  WitnessFunction:
    Type: AWS::Serverless::Function
    Condition: HasWitness
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Cosigns other logs' checkpoints. Reaches no log's key or files.
      CodeUri: .
      # This holds the largest list of logs.
      MemorySize: 256
      Timeout: 29
      Role: !GetAtt WitnessRole.Arn
      LoggingConfig: {LogGroup: !Ref WitnessLogs, LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN}
      Environment:
        Variables:
          KILN_WITNESS_SECRET: !If [HasOldWitnessSeed, !Ref ExistingWitnessSecretArn, !Ref WitnessSecret]
          KILN_SEED_MADE_HERE: !If [HasOldWitnessSeed, "false", "true"]
          GOMEMLIMIT: 192MiB

  WitnessLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasWitness
    Properties:
      LogGroupName: !Sub /kiln/${AWS::StackName}/witness
      RetentionInDays: !Ref LogRetentionDays

  WitnessRole:
    Type: AWS::IAM::Role
    Condition: HasWitness
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: Witness
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: KeepStateAndEvidence
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/public/witness/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
                  - !Sub ["arn:${AWS::Partition}:s3:::${B}/private/witness/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: TagCheckpoints
                Effect: Allow
                Action: s3:PutObjectTagging
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}/public/witness/*", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: TellMissingFromForbidden
                Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub ["arn:${AWS::Partition}:s3:::${B}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              - Sid: KeepBornRecords
                Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !Sub ["arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${T}", {T: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]}]
                Condition:
                  ForAllValues:StringLike: {dynamodb:LeadingKeys: ["witness#*"]}
              - Sid: ReadOwnSeed
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !If [HasOldWitnessSeed, !Ref ExistingWitnessSecretArn, !Ref WitnessSecret]
              - Sid: WriteLogLines
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WitnessLogs.Arn

  # The read side. CloudFront's names are global and short, so they come from
  # the stack's ID.

  Distribution:
    Type: AWS::CloudFront::Distribution
    Properties:
      DistributionConfig:
        Enabled: true
        Comment: !Ref AWS::StackName
        HttpVersion: http2and3
        IPV6Enabled: true
        DefaultRootObject: index.html
        Aliases: !If [HasReadDomain, [!Ref ReadDomainName], !Ref AWS::NoValue]
        ViewerCertificate: !If
          - HasReadDomain
          - {AcmCertificateArn: !Ref ReadCertificateArn, SslSupportMethod: sni-only, MinimumProtocolVersion: TLSv1.2_2021}
          - {CloudFrontDefaultCertificate: true}
        Origins:
          - Id: bucket
            DomainName: !Sub ["${B}.s3.${AWS::Region}.${AWS::URLSuffix}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
            OriginPath: /public
            OriginAccessControlId: !Ref OriginAccess
            S3OriginConfig: {OriginAccessIdentity: ""}
          # Only the behavior that checks passes may lead here.
          - !If
            - HasPrivateLogs
            - Id: private
              DomainName: !Sub ["${B}.s3.${AWS::Region}.${AWS::URLSuffix}", {B: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]}]
              OriginPath: /private/site
              OriginAccessControlId: !Ref OriginAccess
              S3OriginConfig: {OriginAccessIdentity: ""}
            - !Ref AWS::NoValue
        CacheBehaviors:
          # These files say Cache-Control: private, and so with a MinTTL of 0
          # CloudFront keeps none of them.
          - !If
            - HasPrivateLogs
            - PathPattern: /restricted/*
              TargetOriginId: private
              ViewerProtocolPolicy: https-only
              AllowedMethods: [GET, HEAD, OPTIONS]
              CachePolicyId: !Ref CachePolicy
              OriginRequestPolicyId: !Ref PreflightPolicy
              ResponseHeadersPolicyId: !Ref PrivateHeadersPolicy
              FunctionAssociations: [{EventType: viewer-request, FunctionARN: !GetAtt PassFunction.FunctionARN}]
            - !Ref AWS::NoValue
          # Tiles and bodies are most of the traffic, and skip the cost of IndexFunction.
          - PathPattern: /logs/*/tile/*
            TargetOriginId: bucket
            ViewerProtocolPolicy: redirect-to-https
            AllowedMethods: [GET, HEAD, OPTIONS]
            CachePolicyId: !Ref CachePolicy
            OriginRequestPolicyId: !Ref PreflightPolicy
            ResponseHeadersPolicyId: !Ref HeadersPolicy
          - PathPattern: /logs/*/body/*
            TargetOriginId: bucket
            ViewerProtocolPolicy: redirect-to-https
            AllowedMethods: [GET, HEAD, OPTIONS]
            CachePolicyId: !Ref CachePolicy
            OriginRequestPolicyId: !Ref PreflightPolicy
            ResponseHeadersPolicyId: !Ref HeadersPolicy
        DefaultCacheBehavior:
          TargetOriginId: bucket
          ViewerProtocolPolicy: redirect-to-https
          AllowedMethods: [GET, HEAD, OPTIONS]
          CachePolicyId: !Ref CachePolicy
          OriginRequestPolicyId: !Ref PreflightPolicy
          ResponseHeadersPolicyId: !Ref HeadersPolicy
          FunctionAssociations: [{EventType: viewer-request, FunctionARN: !GetAtt IndexFunction.FunctionARN}]
        # A tile that is missing now may exist a moment later.
        CustomErrorResponses:
          - {ErrorCode: 403, ErrorCachingMinTTL: 0}
          - {ErrorCode: 404, ErrorCachingMinTTL: 0}
          - {ErrorCode: 500, ErrorCachingMinTTL: 0}
          - {ErrorCode: 503, ErrorCachingMinTTL: 0}

  OriginAccess:
    Type: AWS::CloudFront::OriginAccessControl
    Properties:
      OriginAccessControlConfig:
        Name: !Join ["-", [kiln, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
        OriginAccessControlOriginType: s3
        SigningBehavior: always
        SigningProtocol: sigv4

  # Each object's own Cache-Control decides. One without is kept for a second.
  CachePolicy:
    Type: AWS::CloudFront::CachePolicy
    Properties:
      CachePolicyConfig:
        Name: !Join ["-", [kiln, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
        MinTTL: 0
        DefaultTTL: 1
        MaxTTL: 31536000
        ParametersInCacheKeyAndForwardedToOrigin:
          EnableAcceptEncodingGzip: false
          CookiesConfig: {CookieBehavior: none}
          HeadersConfig: {HeaderBehavior: none}
          QueryStringsConfig: {QueryStringBehavior: none}

  PreflightPolicy:
    Type: AWS::CloudFront::OriginRequestPolicy
    Properties:
      OriginRequestPolicyConfig:
        Name: !Join ["-", [kiln, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
        CookiesConfig: {CookieBehavior: none}
        HeadersConfig: {HeaderBehavior: whitelist, Headers: [Origin, Access-Control-Request-Method, Access-Control-Request-Headers]}
        QueryStringsConfig: {QueryStringBehavior: none}

  # These apply to every answer of a behavior, whether or not it was cached for
  # a request with an Origin. A page needs them to tell a 404 from an outage.
  HeadersPolicy:
    Type: AWS::CloudFront::ResponseHeadersPolicy
    Properties:
      ResponseHeadersPolicyConfig:
        Name: !Join ["-", [kiln, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
        CorsConfig:
          AccessControlAllowOrigins: {Items: ["*"]}
          AccessControlAllowMethods: {Items: [GET, HEAD, OPTIONS]}
          AccessControlAllowHeaders: {Items: ["*"]}
          AccessControlAllowCredentials: false
          OriginOverride: true
        SecurityHeadersConfig:
          ContentTypeOptions: {Override: true}

  # The same, and a Cache-Control for the bucket's errors, which have none.
  PrivateHeadersPolicy:
    Type: AWS::CloudFront::ResponseHeadersPolicy
    Condition: HasPrivateLogs
    Properties:
      ResponseHeadersPolicyConfig:
        Name: !Join ["-", [kiln-private, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
        CorsConfig:
          AccessControlAllowOrigins: {Items: ["*"]}
          AccessControlAllowMethods: {Items: [GET, HEAD, OPTIONS]}
          AccessControlAllowHeaders: {Items: ["*"]}
          AccessControlAllowCredentials: false
          OriginOverride: true
        SecurityHeadersConfig:
          ContentTypeOptions: {Override: true}
        CustomHeadersConfig:
          Items: [{Header: Cache-Control, Value: "private, no-store", Override: false}]

  # Runs before the cache, and checks what internal/core/access/pass.go signs.
  # CloudFront picks a behavior by the normalized path and sends the bucket the raw
  # one, so only a path that is the same both ways gets through.
  PassFunction:
    Type: AWS::CloudFront::Function
    Condition: HasPrivateLogs
    Properties:
      Name: !Join ["-", [kiln-private, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
      AutoPublish: true
      FunctionConfig: {Comment: Admits a reader's pass to one private log, Runtime: cloudfront-js-2.0}
      FunctionCode: !Sub |
        var crypto = require("crypto");
        var key = "{{resolve:secretsmanager:${PassSecret}}}";

        // The runtime has no timingSafeEqual. Both MACs are 64 hex digits.
        function same(a, b) {
          var difference = 0;
          for (var i = 0; i < 64; i++) {
            difference |= a.codePointAt(i) ^ b.codePointAt(i);
          }
          return difference === 0;
        }

        function admits(request) {
          var path = /^\/restricted\/([a-z0-9][a-z0-9-]{0,62})(\/[a-z0-9][a-z0-9._-]{0,127}){1,12}$/.exec(request.uri);
          var given = request.querystring.pass;
          var pass = given && /^([0-9]{1,12})\.([0-9a-f]{64})$/.exec(given.value);
          if (!path || !pass) {
            return false;
          }
          var mac = crypto.createHmac("sha256", key).update("kiln-pass/v1 " + path[1] + " " + pass[1]).digest("hex");
          return same(mac, pass[2]) && Date.now() < Number(pass[1]) * 1000;
        }

        function handler(event) {
          if (admits(event.request)) {
            return event.request;
          }
          return {
            statusCode: 401,
            statusDescription: "Unauthorized",
            headers: {
              "access-control-allow-origin": {value: "*"},
              "cache-control": {value: "private, no-store"},
              "content-type": {value: "application/problem+json"},
              "www-authenticate": {value: "Bearer"}
            },
            body: JSON.stringify({title: "Unauthorized", status: 401, detail: "this needs a pass that hasn't expired; a reader gets one from the log's pass route"})
          };
        }

  # Serves each log's explorer at /logs/<log>/.
  IndexFunction:
    Type: AWS::CloudFront::Function
    Properties:
      Name: !Join ["-", [kiln, !Select [2, !Split ["/", !Ref AWS::StackId]]]]
      AutoPublish: true
      FunctionConfig: {Comment: Serves index.html at a log's URL, Runtime: cloudfront-js-2.0}
      FunctionCode: |
        function handler(event) {
          var request = event.request;
          if (/^\/logs\/[a-z0-9-]+$/.test(request.uri)) {
            return {statusCode: 301, statusDescription: "Moved Permanently", headers: {location: {value: request.uri + "/"}}};
          }
          if (/^\/logs\/[a-z0-9-]+\/$/.test(request.uri)) {
            request.uri += "index.html";
          }
          return request;
        }

  # Alarms. docs/guides/operations.md has an entry under each one's name.

  HaltedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A log has halted, and refuses entries. See docs/guides/operations.md#haltedalarm
      Namespace: Kiln
      MetricName: halted
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ProblemAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A log is not halted, and still can take no entries, or the stack's own witness keeps failing. See docs/guides/operations.md#problemalarm
      Namespace: Kiln
      MetricName: problem
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  OldQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A ticket has waited for over two minutes. See docs/guides/operations.md#oldqueuealarm
      Namespace: Kiln
      MetricName: queue_age_seconds
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 120
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # Lambda reports an invocation when it ends, under the time when it began, so
  # the newest period may still be empty.
  SilentSequencerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No run of the sequencer has succeeded for 15 minutes. See docs/guides/operations.md#silentsequenceralarm
      Metrics:
        - {Id: succeeded, Expression: runs - failed}
        - Id: runs
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Invocations, Dimensions: [{Name: FunctionName, Value: !Ref SequencerFunction}]}
            Stat: Sum
            Period: 300
        - Id: failed
          ReturnData: false
          MetricStat:
            Metric: {Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{Name: FunctionName, Value: !Ref SequencerFunction}]}
            Stat: Sum
            Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  MissingQuorumAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Too few witnesses cosign, so a log can't publish. See docs/guides/operations.md#missingquorumalarm
      Namespace: Kiln
      MetricName: quorum_missed
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  WitnessAheadAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A witness reports a larger tree than the log has, or the stack's own witness has met a conflict or lost its state. See docs/guides/operations.md#witnessaheadalarm
      Namespace: Kiln
      MetricName: witness_ahead
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ParkedTicketAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An accepted ticket was parked instead of logged. See docs/guides/operations.md#parkedticketalarm
      Namespace: Kiln
      MetricName: parked_tickets
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  # The metric is there, and is billed, only while something is unfinished.
  ErasureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An erasure or an expiry has been unfinished for over ten minutes. See docs/guides/operations.md#erasurealarm
      Namespace: Kiln
      MetricName: erasure_age_seconds
      Dimensions: [{Name: stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 600
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over 5% of requests have got a 5xx for ten minutes. See docs/guides/operations.md#apierrorsalarm
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.05
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      OKActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${HaltedAlarm.Arn}", "${ProblemAlarm.Arn}", "${OldQueueAlarm.Arn}", "${SilentSequencerAlarm.Arn}", "${MissingQuorumAlarm.Arn}",
            "${WitnessAheadAlarm.Arn}", "${ParkedTicketAlarm.Arn}", "${ErasureAlarm.Arn}", "${ApiErrorsAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "properties": {"title": "Entries logged", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["Kiln", "entries", "stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Oldest ticket and unfinished erasure, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
            ["Kiln", "queue_age_seconds", "stack", "${AWS::StackName}"],
            ["Kiln", "erasure_age_seconds", "stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Trouble", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
            ["Kiln", "halted", "stack", "${AWS::StackName}"],
            ["Kiln", "problem", "stack", "${AWS::StackName}"],
            ["Kiln", "quorum_missed", "stack", "${AWS::StackName}"],
            ["Kiln", "witness_ahead", "stack", "${AWS::StackName}"],
            ["Kiln", "parked_tickets", "stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["AWS/ApiGateway", "Count", "ApiId", "${Api}"],
            ["AWS/ApiGateway", "4xx", "ApiId", "${Api}"],
            ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Time to an answer, in ms", "region": "${AWS::Region}", "period": 60, "metrics": [
            ["AWS/ApiGateway", "Latency", "ApiId", "${Api}", {"stat": "p50"}],
            ["AWS/ApiGateway", "Latency", "ApiId", "${Api}", {"stat": "p99"}]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Lambda", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
            ["AWS/Lambda", "ConcurrentExecutions", "FunctionName", "${AddEntryFunction}", {"stat": "Maximum"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${AddEntryFunction}"],
            ["AWS/Lambda", "Throttles", "FunctionName", "${SequencerFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${SequencerFunction}"]]}},
          {"type": "log", "width": 24, "properties": {"title": "Warnings and errors", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${SequencerLogs}' | SOURCE '${AddEntryLogs}' | filter level in ['WARN', 'ERROR'] | fields @timestamp, log, msg, error | sort @timestamp desc | limit 50"}}
        ]}

Outputs:
  WriteURL:
    Description: The base URL for writers. A log is at <WriteURL>/logs/<log>.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt Api.ApiEndpoint]
  ReadURL:
    Description: The base URL for readers. A log is at <ReadURL>/logs/<log>.
    Value: !If [HasReadDomain, !Sub "https://${ReadDomainName}", !Sub "https://${Distribution.DomainName}"]
  DomainTarget:
    Condition: HasDomain
    Description: Point DomainName at this, with a CNAME or an alias record.
    Value: !GetAtt ApiDomain.RegionalDomainName
  ReadDomainTarget:
    Condition: HasReadDomain
    Description: Point ReadDomainName at this, with a CNAME or an alias record.
    Value: !GetAtt Distribution.DomainName
  BucketName:
    Value: !If [NewBucket, !Ref Bucket, !Ref ExistingBucket]
  QueueTableName:
    Value: !If [NewQueue, !Ref QueueTable, !Ref ExistingQueueTable]
  StateTableName:
    Value: !If [NewState, !Ref StateTable, !Ref ExistingStateTable]
  RecordsTableName:
    Value: !If [NewRecords, !Ref RecordsTable, !Ref ExistingRecordsTable]
  SeedSecretArn:
    Value: !If [NewSeed, !Ref SeedSecret, !Ref ExistingSeedSecretArn]
  WitnessURL:
    Condition: HasWitness
    Description: The witness's prefix for logs. Monitors read below <ReadURL>/witness.
    Value: !If [HasDomain, !Sub "https://${DomainName}/witness", !Sub "${Api.ApiEndpoint}/witness"]
  WitnessSecretArn:
    Condition: HasWitness
    Value: !If [HasOldWitnessSeed, !Ref ExistingWitnessSecretArn, !Ref WitnessSecret]
