import CGapEdge
import Foundation

public struct GapEdgeError: LocalizedError, Sendable {
    /// As in gap_edge.h.
    public enum Code: UInt32, Sendable {
        case input = 1
        case photo, bundle, storage, busy, tooFew, memory
    }

    public let code: Code
    /// The cause and the remedy.
    public let message: String
    public var errorDescription: String? { message }
}

func check(_ status: gap_edge_code) throws {
    guard let code = GapEdgeError.Code(rawValue: status.rawValue) else { return }
    throw GapEdgeError(code: code, message: String(cString: gap_edge_error_message()))
}

func strings(_ first: UnsafePointer<UnsafePointer<CChar>?>, count: Int) -> [String] {
    UnsafeBufferPointer(start: first, count: count).map { String(cString: $0!) }
}
