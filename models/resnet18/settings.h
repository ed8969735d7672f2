#pragma once

// The build writes these from the checkpoint's config.json.

/// An image is scaled until its shorter side is `shortSide`, and its centre is cut out.
extern const int cropSize, shortSide;
extern const bool isBicubic;
extern const float channelMean[], channelDeviation[];
extern const char *const labels[];
