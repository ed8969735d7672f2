#pragma once

#include <string>
#include <vector>

/// A WAV file as the mean of its channels, at this many samples a second.
std::vector<float> loadWav(const std::string &path, size_t rate);
