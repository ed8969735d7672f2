#pragma once

#include <string>
#include <vector>

/// A JPEG or PNG file as timm gives it to the model: scaled, cropped and normalised, by channel.
std::vector<float> loadImage(const std::string &path);
