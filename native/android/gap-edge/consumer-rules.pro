# jni.cpp finds these by name.
-keep class gapedge.Native { *; }
-keep interface gapedge.OnProgress { *; }
