// Reads safetensors files, with no library beside the standard one.

#include <cctype>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace {

/// Just enough JSON for a file's header, an index of shards and config.json.
struct Json {
  std::string text;
  std::vector<std::pair<std::string, Json>> members;

  const Json *find(const std::string &key) const {
    for (const auto &member : members)
      if (member.first == key && member.second.text != "null")
        return &member.second;
    return nullptr;
  }

  const Json &operator[](const std::string &key) const {
    if (const Json *found = find(key))
      return *found;
    throw std::runtime_error("no '" + key + "'");
  }

  static char next(std::istream &in) {
    char mark;
    if (!(in >> mark))
      throw std::runtime_error("it ends early");
    return mark;
  }

  static Json read(std::istream &in, int depth = 0) {
    Json value;
    const char first = next(in);
    if (depth > 32)
      throw std::runtime_error("it is nested too deeply");
    if (first == '"') {
      for (char c; in.get(c) && c != '"';)
        value.text += c == '\\' ? unescaped(in) : std::string(1, c);
    } else if (first == '{' || first == '[') {
      const char end = first == '{' ? '}' : ']';
      for (char mark = (in >> std::ws).peek() == end ? next(in) : ','; mark != end;
           mark = next(in)) {
        const std::string key =
            first == '{' ? read(in, depth + 1).text : std::to_string(value.members.size());
        if (mark != ',' || (first == '{' && next(in) != ':'))
          throw std::runtime_error("it is not JSON");
        value.members.emplace_back(key, read(in, depth + 1));
      }
    } else {
      for (value.text = first; std::isalnum(in.peek()) || std::strchr("+-.", in.peek());)
        value.text += char(in.get());
    }
    return value;
  }

  static std::string unescaped(std::istream &in) {
    const char c = char(in.get());
    if (const size_t at = std::string("bfnrt").find(c); at != std::string::npos)
      return {"\b\f\n\r\t"[at]};
    if (c != 'u')
      return {c};
    char digits[5] = {};
    in.read(digits, 4);
    const unsigned long n = std::stoul(digits, nullptr, 16);
    if (n < 0x80)
      return {char(n)};
    if (n < 0x800)
      return {char(0xc0 | n >> 6), char(0x80 | (n & 63))};
    return {char(0xe0 | n >> 12), char(0x80 | (n >> 6 & 63)), char(0x80 | (n & 63))};
  }
};

class Checkpoint {
public:
  using Place = std::vector<const char *>;

  /// A .safetensors file, or a folder with model.safetensors or with an index of shards.
  /// `program` is what an export of this model calls it. It is empty for other models.
  Checkpoint(const std::string &path, const std::string &program) : path(path) {
    const std::string single = path + "/model.safetensors", index = single + ".index.json";
    std::set<std::string> files;
    if (std::ifstream(single))
      files.insert(single);
    else if (std::ifstream in{index})
      parsing(index, [&] {
        const Json content = Json::read(in);
        for (const auto &shard : content["weight_map"].members)
          files.insert(path + "/" + shard.second.text);
      });
    else if (std::ifstream(path).peek() != EOF)
      files.insert(path);
    else
      throw std::runtime_error("there are no weights at '" + path +
                               "'. Give a .safetensors file, or the folder that has one.");
    for (const std::string &file : files)
      parsing(file, [&] { add(file); });
    if (!program.empty() && !exported.empty() && exported != program)
      throw std::runtime_error("the weights in " + path +
                               " were exported with another version of the model. Compile its new "
                               "source, or give the checkpoint of this version.");
  }

  /// What the build took from the first of these places in config.json, if the folder has one.
  void require_setting(const std::string &name, std::initializer_list<Place> places,
                       const std::string &fallback, const std::string &built) const {
    const std::string file = path + "/config.json";
    std::ifstream in(file);
    if (!in)
      return;
    in.ignore(in.peek() == 0xEF ? 3 : 0); // a byte order mark
    Json config;
    parsing(file, [&] { config = Json::read(in); });
    const Json *found = nullptr;
    for (auto place = places.begin(); place != places.end() && !found; ++place) {
      found = &config;
      for (const char *key : *place)
        found = found ? found->find(key) : nullptr;
    }
    const std::string &given = found ? found->text : fallback;
    if (given != built && !(as_number(given) == as_number(built)))
      throw std::runtime_error(
          file + ": " + name +
          " is not what this model was built for. Build with checkpoint= for that folder.");
  }

  /// `type` is spelled as in 64x3xF32.
  Block load(const std::string &name, const std::string &type, size_t bytes) const {
    const auto found = tensors.find(name);
    if (found == tensors.end())
      throw std::runtime_error(path + " lacks the weight '" + name + "'");
    const Tensor &tensor = found->second;
    if (tensor.type != type)
      throw std::runtime_error("the weight '" + name + "' in " + path + " is " + tensor.type +
                               ", but this model was built for " + type);
    std::string data(bytes, 0);
    std::ifstream in(tensor.file, std::ios::binary);
    const bool is_read = tensor.bytes == bytes && in.seekg(tensor.start).read(&data[0], bytes);
    if (state_of(tensor.file) != states.at(tensor.file))
      throw std::runtime_error(
          tensor.file + " was written while it was being read. Try again when that has finished.");
    if (!is_read)
      throw std::runtime_error(tensor.file + " is damaged or ends within '" + name +
                               "'. Fetch it again.");
    return upload(name, bytes, data.data(), bytes);
  }

private:
  struct Tensor {
    std::string file, type;
    uint64_t start, bytes;
  };

  using State = std::pair<std::filesystem::file_time_type, uintmax_t>;

  static State state_of(const std::string &file) {
    std::error_code ignored;
    return {std::filesystem::last_write_time(file, ignored),
            std::filesystem::file_size(file, ignored)};
  }

  /// NaN for any other text.
  static double as_number(const std::string &text) {
    std::istringstream in(text);
    in.imbue(std::locale::classic());
    double number;
    return in >> number && in.eof() ? number : std::nan("");
  }

  template <class Work> static void parsing(const std::string &file, Work work) {
    try {
      work();
    } catch (const std::exception &error) {
      throw std::runtime_error("cannot read " + file + " (" + error.what() + "). Fetch it again.");
    }
  }

  void add(const std::string &file) {
    states[file] = state_of(file);
    std::ifstream in(file, std::ios::binary);
    uint64_t length = 0;
    if (!in.read(reinterpret_cast<char *>(&length), sizeof length) || in.peek() != '{')
      throw std::runtime_error("it is missing, or is no safetensors file");
    const Json header = Json::read(in);
    for (const auto &member : header.members) {
      if (member.first == "__metadata__") {
        if (const Json *ours = member.second.find("scons_mlir")) {
          std::istringstream text(ours->text);
          const Json described = Json::read(text);
          exported = described.find("program") ? described["program"].text : "";
        }
        continue;
      }
      const Json &tensor = member.second;
      std::string type;
      for (const auto &size : tensor["shape"].members)
        type += size.second.text + "x";
      const auto &offsets = tensor["data_offsets"].members;
      const uint64_t begin = std::stoull(offsets.at(0).second.text);
      tensors[member.first] = {file, type + tensor["dtype"].text, sizeof length + length + begin,
                               std::stoull(offsets.at(1).second.text) - begin};
    }
  }

  std::string path, exported;
  std::map<std::string, State> states;
  std::map<std::string, Tensor> tensors;
};

} // namespace
