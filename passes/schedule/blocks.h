// What `pack-blocks` needs of the schedule `blocks`.
#pragma once

#include "dialect/target.h"

int block_panel_width(Target target);
