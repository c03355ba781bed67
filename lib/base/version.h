/* The one version of every tool: printed by --version, and written into records and exports. */
#pragma once

#define KILN_VERSION "0.2.0"
