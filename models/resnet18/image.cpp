#include "scons_mlir/scons_mlir.h" // first, so that it is precompiled

#include "image.h"
#include "settings.h"

#include <png.h>
#include <turbojpeg.h>

using scons_mlir::fail;

namespace {

constexpr int64_t mostPixels = 1 << 28;

/// Rows of RGB pixels.
struct Image {
  int64_t width, height;
  std::vector<uint8_t> values;
};

Image blank(int64_t width, int64_t height) {
  if (width * height > mostPixels)
    fail("it has ", width, "x", height, " pixels, over the limit of ", mostPixels, ". Shrink it.");
  return {width, height, std::vector<uint8_t>(width * height * 3)};
}

Image decodeJpeg(std::string_view bytes) {
  const std::shared_ptr<void> owner(tj3Init(TJINIT_DECOMPRESS), [](void *p) { tj3Destroy(p); });
  void *const decoder = owner.get();
  const auto *data = reinterpret_cast<const uint8_t *>(bytes.data());
  const auto check = [&](int status) {
    const std::string_view cause = tj3GetErrorStr(decoder);
    if (status && (tj3GetErrorCode(decoder) == TJERR_FATAL || cause.starts_with("Premature")))
      fail("it is a damaged JPEG: ", cause);
  };
  check(tj3DecompressHeader(decoder, data, bytes.size()));
  Image image = blank(tj3Get(decoder, TJPARAM_JPEGWIDTH), tj3Get(decoder, TJPARAM_JPEGHEIGHT));
  const int colours = tj3Get(decoder, TJPARAM_COLORSPACE);
  if (colours != TJCS_CMYK && colours != TJCS_YCCK) {
    check(tj3Decompress8(decoder, data, bytes.size(), image.values.data(), 0, TJPF_RGB));
    return image;
  }
  std::vector<uint8_t> inks(image.width * image.height * 4); // stored inverted
  check(tj3Decompress8(decoder, data, bytes.size(), inks.data(), 0, TJPF_CMYK));
  for (size_t i = 0; i < image.values.size(); ++i)
    image.values[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
  return image;
}

/// Not libpng's simple interface: that corrects gamma, and timm's loader does not.
Image decodePng(std::string_view bytes) {
  struct Decoder {
    png_struct *png = png_create_read_struct(
        PNG_LIBPNG_VER_STRING, nullptr,
        [](png_struct *, const char *cause) { fail("it is a damaged PNG: ", cause); },
        [](png_struct *, const char *) {});
    png_info *info = png_create_info_struct(png);
    ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
  } decoder;
  const auto [png, info] = std::pair(decoder.png, decoder.info);
  png_set_read_fn(png, &bytes, [](png_struct *png, uint8_t *place, size_t size) {
    std::string_view &rest = *static_cast<std::string_view *>(png_get_io_ptr(png));
    if (size > rest.size())
      png_error(png, "it ends early");
    std::memcpy(place, rest.data(), size);
    rest.remove_prefix(size);
  });
  png_read_info(png, info);
  Image image = blank(png_get_image_width(png, info), png_get_image_height(png, info));
  for (auto transform :
       {png_set_expand, png_set_strip_16, png_set_strip_alpha, png_set_gray_to_rgb})
    transform(png);
  for (int passes = png_set_interlace_handling(png); passes > 0; --passes)
    for (int64_t row = 0; row < image.height; ++row)
      png_read_row(png, &image.values[row * image.width * 3], nullptr);
  return image;
}

double filter(double distance) {
  const double x = std::abs(distance);
  if (!isBicubic)
    return std::max(0.0, 1 - x);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// Scales the rows to `width`, keeps their middle, and transposes: twice makes the crop. As in
/// Pillow, the filter widens with the scale, and each pass rounds to bytes.
Image scaleRows(const Image &image, int64_t width) {
  Image result = blank(image.height, cropSize);
  const double scale = double(image.width) / width, spread = std::max(scale, 1.0);
  const double reach = spread * (isBicubic ? 2 : 1);
  const double margin = std::nearbyint((width - cropSize) / 2.0);
  for (int column = 0; column < cropSize; ++column) {
    const double centre = (margin + column + 0.5) * scale;
    const int64_t first = std::max<int64_t>(centre - reach + 0.5, 0);
    const int64_t end = std::min<int64_t>(centre + reach + 0.5, image.width);
    std::vector<double> weights;
    double total = 0;
    for (int64_t x = first; x < end; ++x)
      total += weights.emplace_back(filter((x + 0.5 - centre) / spread));
    for (int64_t row = 0; row < image.height; ++row)
      for (int channel = 0; channel < 3; ++channel) {
        double sum = 0;
        for (int64_t x = first; x < end; ++x)
          sum += weights[x - first] * image.values[(row * image.width + x) * 3 + channel];
        result.values[(column * image.height + row) * 3 + channel] =
            std::clamp(sum / total + 0.5, 0.0, 255.0);
      }
  }
  return result;
}

Image decode(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8"))
    return decodeJpeg(bytes);
  if (bytes.starts_with("\x89PNG"))
    return decodePng(bytes);
  fail("it is neither a JPEG nor a PNG. Convert it to one.");
}

} // namespace

std::vector<float> loadImage(const std::string &path) {
  const scons_mlir::MappedFile file(path);
  Image image;
  scons_mlir::concerning(path, [&] { image = decode(file.bytes()); });
  const int64_t shorter = std::min(image.width, image.height);
  const Image crop = scaleRows(scaleRows(image, shortSide * image.width / shorter),
                               shortSide * image.height / shorter);
  const size_t pixels = crop.width * crop.height;
  std::vector<float> planes(3 * pixels);
  for (size_t i = 0; i < planes.size(); ++i)
    planes[i % 3 * pixels + i / 3] =
        (crop.values[i] / 255.0f - channelMean[i % 3]) / channelDeviation[i % 3];
  return planes;
}
