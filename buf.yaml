version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_FIELD, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
  # Services are named for their role, and a Get returns its resource, as in Google's AIPs.
  except: [SERVICE_SUFFIX, RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
breaking:
  use: [FILE]
