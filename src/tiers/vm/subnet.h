/* Between a VM and QEMU's network stack. No host on any real network has these addresses. */
#pragma once

#define SUBNET_V4 "192.0.0.0"
#define SUBNET_V4_BITS 27
#define SUBNET_V4_GATEWAY "192.0.0.2"
#define SUBNET_V4_GUEST "192.0.0.15"

#define SUBNET_V6 "fd68:7574:6369::"
#define SUBNET_V6_BITS 64
#define SUBNET_V6_GATEWAY SUBNET_V6 "2"
#define SUBNET_V6_GUEST SUBNET_V6 "15"
