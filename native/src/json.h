// JSON, with the care that text from a file needs.
#pragma once

#include <nlohmann/json.hpp>

#include "errors.h"

namespace gap_edge {

using Json = nlohmann::json;

// Text that is not JSON gives a value that is of no type.
inline Json parse_json(std::string_view text) {
    // Copying a value recurses, so deep nesting could overflow the stack.
    constexpr int kDeepest = 32;
    int depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < text.size(); at++) {
        const char letter = text[at];
        if (letter == '\\') at++;
        if (letter == '"') in_string = !in_string;
        if (in_string) continue;
        depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
        if (depth > kDeepest) return Json(Json::value_t::discarded);
    }
    return Json::parse(text.begin(), text.end(), nullptr, false);
}

// Empty if the key is absent, or holds no text.
inline std::string text_at(const Json& object, const char* key) {
    const auto found = object.find(key);
    return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// Null if the key is absent.
inline Json value_at(const Json& object, const char* key) {
    return object.contains(key) ? object.at(key) : Json();
}

inline std::string dump_json(const Json& value, int indent = -1) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gap_edge
