"""moto with its signature checks on, at the port in the first argument.

AWS takes a web identity with no signature, and moto would want one. moto also ignores session policies, so this prints
which session has signed each request.
"""

import json
import os
import sys

os.environ |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_DEFAULT_REGION": "eu-west-1"}

import boto3
from moto import settings
from moto.core.authorization import ActionAuthenticatorMixin
from moto.iam.access_control import IAMRequestBase
from moto.server import ThreadedMotoServer
from moto.sts.models import sts_backends

port = int(sys.argv[1])
server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
server.start()


def tell(*words):
    # In one piece, since other threads write to the same log.
    sys.stdout.write(" ".join(map(str, words)) + "\n")


def client(name):
    return boto3.client(name, endpoint_url=f"http://127.0.0.1:{port}")


allowed = {"Effect": "Allow", "Action": ["ec2:*", "s3:*", "logs:*", "secretsmanager:*"], "Resource": "*"}
policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
client("iam").create_role(RoleName="oncall", AssumeRolePolicyDocument="{}")
client("iam").put_role_policy(RoleName="oncall", PolicyName="own", PolicyDocument=policy)
client("s3").create_bucket(Bucket="logs", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
client("logs").create_log_group(logGroupName="shop")
client("secretsmanager").create_secret(Name="db", SecretString="the-stored-password")

authenticate, authorize = ActionAuthenticatorMixin._authenticate_and_authorize_action, IAMRequestBase.check_action_permitted


def authenticate_unless_minting(self, *arguments):
    if "Authorization" in self.headers or self._get_action() != "AssumeRoleWithWebIdentity":
        return authenticate(self, *arguments)
    names = ("RoleSessionName", "PolicyArns.member.1.arn", "WebIdentityToken")
    tell("minted", *(self.data.get(name, [None])[0] for name in names))


def authorize_and_tell(self, resource):
    key = self._access_key.create_credentials()
    session = sts_backends[self.account_id]["aws"].get_assumed_role_from_access_key(key.access_key)
    tell("signed", self._action, "narrowed" if session.policy else "whole", key.secret_key)
    authorize(self, resource)


ActionAuthenticatorMixin._authenticate_and_authorize_action = authenticate_unless_minting
IAMRequestBase.check_action_permitted = authorize_and_tell
settings.INITIAL_NO_AUTH_ACTION_COUNT = 0
print("checking signatures")
server._thread.join()
