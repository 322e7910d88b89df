/* The variables in which AWS's clients look for a credential. */
#pragma once

#define AWS_KEY_ID_VARIABLE "AWS_ACCESS_KEY_ID"
#define AWS_KEY_VARIABLE "AWS_SECRET_ACCESS_KEY"
#define AWS_TOKEN_VARIABLE "AWS_SESSION_TOKEN"
